//! Shares work among the threads of the caller's pool.

/// The least work that is worth handing to another thread, in units of about one element read and written.
const SMALLEST_PIECE: usize = 16 << 10;
/// More pieces than threads make up for a thread that starts late.
const PIECES_PER_THREAD: usize = 4;

/// The number of pieces to cut this much work into.
pub fn pieces(work: usize) -> usize {
    // Asking outside a pool would start rayon's global one, which does not survive a fork.
    if rayon::current_thread_index().is_none() || rayon::current_num_threads() == 1 {
        return 1;
    }
    (work / SMALLEST_PIECE).clamp(1, rayon::current_num_threads() * PIECES_PER_THREAD)
}

/// Fills whole rows of a target, given the index of the first.
pub type FillRows<'a> = &'a (dyn Fn(usize, &mut [f32]) + Sync);

/// Has `fill` fill `target`, which consists of rows of `row_len` floats.
pub fn fill_rows(target: &mut [f32], row_len: usize, work: usize, fill: FillRows) {
    fill_in_pieces(target, 0, row_len, pieces(work), fill);
}

fn fill_in_pieces(target: &mut [f32], first_row: usize, row_len: usize, pieces: usize, fill: FillRows) {
    let half = target.len() / row_len / 2;
    if pieces < 2 || half == 0 {
        return fill(first_row, target);
    }
    let (front, back) = target.split_at_mut(half * row_len);
    rayon::join(
        || fill_in_pieces(front, first_row, row_len, pieces / 2, fill),
        || fill_in_pieces(back, first_row + half, row_len, pieces / 2, fill),
    );
}
