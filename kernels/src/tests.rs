//! Holds the kernels against their formulas, on random shapes and layouts and on each instruction set at hand.

use fearless_simd::Level;
use ndarray::{ArrayD, Axis, Dimension, IxDyn, Slice, indices};
use proptest::collection::vec;
use proptest::prelude::*;

use crate::layout::Order;
use crate::vector::FORCED_LEVEL;
use crate::*;

type Plain = ArrayD<f32>;

fn noise(shape: &[usize]) -> Plain {
    let mut state = shape.iter().fold(1u32, |state, &size| state.wrapping_mul(31).wrapping_add(size as u32));
    Plain::from_shape_simple_fn(shape, || {
        state = state.wrapping_mul(1664525).wrapping_add(1013904223);
        state.cast_signed() as f32 / i32::MAX as f32
    })
}

fn array(plain: &Plain) -> Array {
    Array::from_slice(plain.shape(), plain.as_standard_layout().as_slice().unwrap()).unwrap()
}

/// The same elements in either order, and as a view with gaps.
fn layouts(plain: &Plain) -> [Array; 3] {
    let ones = vec![1; plain.ndim()];
    let mut view = pad(&array(plain), &ones, &ones, f32::NAN).unwrap();
    for (axis, &size) in plain.shape().iter().enumerate() {
        view = view.sliced(axis, 1, size, 1).unwrap();
    }
    [array(plain), array(plain).dense(Order::ChannelsLast).unwrap(), view]
}

fn levels() -> Vec<Level> {
    let mut levels = vec![Level::new()];
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    levels.extend(Level::new().as_avx2().map(Level::Avx2));
    levels.push(Level::baseline());
    levels
}

/// Runs `kernel` on three threads with each instruction set. The second time it gets memory that has been used.
fn check(wanted: &Plain, kernel: impl Fn() -> Option<Array> + Sync) {
    for level in levels() {
        let builder = rayon::ThreadPoolBuilder::new().num_threads(3);
        let pool = builder.start_handler(move |_| FORCED_LEVEL.set(Some(level))).build().unwrap();
        let twice = || {
            drop(kernel().and_then(|first| unary(Unary::Log, &first)));
            kernel().unwrap()
        };
        let got = pool.install(|| Workspace::default().serve(twice));
        assert_eq!(got.shape(), wanted.shape());
        let tolerance = 1e-5 * wanted.iter().fold(1.0, |largest, value| value.abs().max(largest));
        for (got, wanted) in got.to_vec().unwrap().into_iter().zip(wanted) {
            assert!((got - wanted).abs() <= tolerance, "{got} is not {wanted} on {level:?}");
        }
    }
}

/// Windows for up to three axes, each with an input size that it fits.
fn geometries(fewest_axes: usize, most_dilation: usize) -> impl Strategy<Value = (Vec<Window>, Vec<usize>)> {
    let numbers = (1..4usize, 1..4usize, 1..=most_dilation, 0..3usize, 0..3usize, 0..9usize);
    let axis = numbers.prop_map(|(kernel, stride, dilation, pad_before, pad_after, extra)| {
        let least_size = ((kernel - 1) * dilation + 1).saturating_sub(pad_before + pad_after).max(1);
        (Window { kernel, stride, dilation, pad_before, pad_after }, least_size + extra)
    });
    vec(axis, fewest_axes..4).prop_map(|axes| axes.into_iter().unzip())
}

fn kernel_of(windows: &[Window]) -> Vec<usize> {
    windows.iter().map(|window| window.kernel).collect()
}

/// Each position of the kernel that lies inside an input of these sizes, with the input's position under it.
fn taps(windows: &[Window], place: &[usize], sizes: &[usize]) -> Vec<(Vec<usize>, Vec<usize>)> {
    let under = |tap: IxDyn| {
        let position = |axis: usize| {
            let padded = place[axis] * windows[axis].stride + tap[axis] * windows[axis].dilation;
            padded.checked_sub(windows[axis].pad_before).filter(|&position| position < sizes[axis])
        };
        Some((tap.slice().to_vec(), (0..windows.len()).map(position).collect::<Option<_>>()?))
    };
    indices(kernel_of(windows)).into_iter().filter_map(under).collect()
}

fn places(windows: &[Window], sizes: &[usize]) -> Vec<usize> {
    let count = |(window, size): (&Window, &usize)| {
        (size + window.pad_before + window.pad_after - (window.kernel - 1) * window.dilation - 1) / window.stride + 1
    };
    windows.iter().zip(sizes).map(count).collect()
}

fn at(first: usize, second: usize, rest: &[usize]) -> IxDyn {
    IxDyn(&[&[first, second], rest].concat())
}

/// The groups, and the inputs and outputs of each: dense, grouped or depthwise.
fn channels() -> impl Strategy<Value = (usize, usize, usize)> {
    prop_oneof![(Just(1), 1..9usize, 1..90usize), (2..4usize, 1..4usize, 1..20usize), (1..120usize, Just(1), Just(1))]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_finished_convolution_follows_its_formula(
        (windows, sizes) in geometries(0, 2),
        (groups, inputs, outputs) in channels(),
        batch in 1..4usize,
    ) {
        let x = noise(at(batch, groups * inputs, &sizes).slice());
        let weights = noise(at(groups * outputs, inputs, &kernel_of(&windows)).slice());
        let residual = noise(at(batch, groups * outputs, &places(&windows, &sizes)).slice());
        let numbers = noise(&[3, groups * outputs]);
        let [scale, shift, slope] = [0, 1, 2].map(|row| numbers.index_axis(Axis(0), row).to_slice().unwrap());
        let wanted = Plain::from_shape_fn(residual.shape(), |place| {
            let output = place[1];
            let mut sum = 0.0;
            for (tap, position) in taps(&windows, &place.slice()[2..], &sizes) {
                for input in 0..inputs {
                    sum += x[at(place[0], output / outputs * inputs + input, &position)] * weights[at(output, input, &tap)];
                }
            }
            let y = sum * scale[output] + shift[output] + residual[&place];
            if y < 0.0 { y * slope[output] } else { y }.clamp(-1.0, 3.0)
        });
        let finish = Finish::new(scale, shift, Some(slope), Some([-1.0, 3.0]));
        for x in layouts(&x) {
            check(&wanted, || convolve(&x, &Filters::new(&array(&weights), groups)?, &windows, &finish, Some(&array(&residual))));
        }
    }

    #[test]
    fn a_transposed_convolution_spreads_each_input(
        (windows, sizes) in geometries(1, 1),
        (groups, inputs, outputs) in channels(),
    ) {
        // `sizes` are those of the result. The input has what a convolution makes of them, less any rest.
        let x = noise(at(2, groups * inputs, &places(&windows, &sizes)).slice());
        let size = |(window, size): (&Window, &usize)| {
            size.checked_sub((size + window.pad_before + window.pad_after - window.kernel) % window.stride)
        };
        let sizes: Vec<usize> = windows.iter().zip(&sizes).filter_map(size).filter(|&size| size > 0).collect();
        prop_assume!(sizes.len() == windows.len());
        let weights = noise(at(groups * inputs, outputs, &kernel_of(&windows)).slice());
        let mut wanted = Plain::zeros(at(2, groups * outputs, &sizes));
        for (place, value) in x.indexed_iter() {
            for (tap, position) in taps(&windows, &place.slice()[2..], &sizes) {
                for output in 0..outputs {
                    wanted[at(place[0], place[1] / inputs * outputs + output, &position)] += value * weights[at(place[1], output, &tap)];
                }
            }
        }
        check(&wanted, || convolve_transposed(&array(&x), &transposed_filters(&array(&weights), groups, &windows)?, &windows));
    }

    #[test]
    fn pooling_follows_its_formula((windows, sizes) in geometries(1, 2), channels in 1..120usize) {
        let x = noise(at(2, channels, &sizes).slice());
        let under = ArrayD::from_shape_fn(at(2, channels, &places(&windows, &sizes)), |place| {
            let taps = taps(&windows, &place.slice()[2..], &sizes);
            taps.iter().map(|(_, position)| x[at(place[0], place[1], position)]).collect::<Vec<f32>>()
        });
        let sums = under.map(|values| values.iter().sum::<f32>());
        let area: usize = kernel_of(&windows).iter().product();
        check(&(&sums / area as f32), || pool(&array(&x), &windows, Pooling::AverageWithPadding));
        if under.iter().all(|values| !values.is_empty()) {
            check(&(&sums / under.map(|values| values.len() as f32)), || pool(&array(&x), &windows, Pooling::AverageOfInside));
            check(&under.map(|values| values.iter().copied().fold(-1.0, f32::max)), || pool(&array(&x), &windows, Pooling::Max));
        }
    }

    #[test]
    fn any_layout_is_rearranged_as_ndarray_does_it(shape in vec(1..20usize, 1..5), choice in 0..12usize) {
        let plain = noise(&shape);
        let axis = choice % shape.len();
        let positions = [shape[axis] - 1, 0, choice % shape[axis]];
        let row = plain.slice_axis(Axis(axis), Slice::from(..1)).to_owned();
        let reversed_axes: Vec<usize> = (0..shape.len()).rev().collect();
        let rotated = [&shape[axis..], &shape[..axis]].concat();
        for x in layouts(&plain) {
            check(&plain.t().to_shape(&rotated[..]).unwrap().to_owned(), || x.permuted(&reversed_axes)?.reshaped(&rotated));
            check(&plain.to_shape(&rotated[..]).unwrap().to_owned(), || x.reshaped(&rotated));
            check(&plain.select(Axis(axis), &positions), || take(&x, axis, &positions));
            check(&ndarray::concatenate![Axis(axis), row, plain], || concat(&[array(&row), x.clone()], axis));
            check(&(&row - &plain), || binary(Binary::Sub, &array(&row), &x));
        }
    }

    #[test]
    fn any_axis_is_reduced(shape in vec(1..24usize, 1..5), choice in 0..12usize) {
        let plain = noise(&shape);
        let axis = Axis(choice % shape.len());
        let least = plain.fold_axis(axis, 1.0, |least, &value| value.min(*least));
        for x in layouts(&plain) {
            check(&plain.mean_axis(axis).unwrap().insert_axis(axis), || reduce(Reduction::Mean, &x, &[axis.0]));
            check(&least.clone().insert_axis(axis), || reduce(Reduction::Min, &x, &[axis.0]));
            check(&(plain.exp() / plain.exp().sum_axis(axis).insert_axis(axis)), || softmax(&x, axis.0));
        }
    }
}

#[test]
fn local_normalisation_takes_the_nearest_channels() {
    let x = noise(&[2, 21, 3, 2]);
    for (size, beta) in [(5, 0.75), (4, 0.6), (99, 0.75)] {
        let wanted = Plain::from_shape_fn(x.shape(), |place| {
            let nearest = place[1].saturating_sub((size - 1) / 2)..21.min(place[1] + size / 2 + 1);
            let squares: f32 = nearest.map(|channel| x[at(place[0], channel, &place.slice()[2..])].powi(2)).sum();
            x[&place] / (2.0 + 3.0 * squares / size as f32).powf(beta)
        });
        check(&wanted, || normalise_locally(&array(&x), size, 3.0, beta, 2.0));
    }
}

#[test]
fn the_series_are_exact_to_rounding_over_the_whole_range() {
    let magnitudes = (-3000..800).map(|step| 1.01f32.powi(step)).chain([0.0, f32::MAX, f32::INFINITY, f32::NAN]);
    let inputs: Vec<f32> = magnitudes.flat_map(|magnitude| [magnitude, -magnitude]).collect();
    let compare = |function: Unary, formula: fn(f64) -> f64| {
        let results = unary(function, &Array::from_slice(&[inputs.len()], &inputs).unwrap()).unwrap();
        for (got, &x) in results.to_vec().unwrap().into_iter().zip(&inputs) {
            let wanted = formula(x.into()) as f32;
            let is_close = (got - wanted).abs() <= 6e-7 * wanted.abs() + f32::MIN_POSITIVE;
            assert!(
                is_close || got == wanted || (got.is_nan() && x.is_nan()),
                "{function:?}({x}) = {got}, not {wanted}"
            );
            assert_eq!(got.is_nan(), x.is_nan());
        }
    };
    compare(Unary::Exp, f64::exp);
    compare(Unary::Tanh, f64::tanh);
    compare(Unary::Sigmoid, |x| 1.0 / (1.0 + (-x).exp()));
    compare(Unary::Softplus, |x| if x > 40.0 { x } else { x.exp().ln_1p() });
    compare(Unary::Clip(0.0, 6.0), |x| x.clamp(0.0, 6.0));
}

#[test]
fn operands_that_do_not_fit_give_nothing() {
    let x = array(&noise(&[1, 3, 2, 2]));
    let window = Window { kernel: 3, stride: 1, dilation: 1, pad_before: 0, pad_after: 0 };
    assert!(pool(&x, &[window; 2], Pooling::Max).is_none());
    assert!(binary(Binary::Add, &x, &array(&noise(&[3]))).is_none());
    assert!(concat(&[x.clone(), array(&noise(&[1, 2, 2, 2]))], 0).is_none());
    assert!(take(&x, 1, &[3]).is_none());
    assert!(pad(&x, &[0; 4], &[0, 0, 1 << 28, 1 << 28], 0.0).is_none());
}

#[test]
fn suppression_keeps_the_best_of_boxes_that_overlap() {
    // The second box covers half of the first, and has its corners the other way round. The last is a point.
    let corners = [0.0, 0.0, 2.0, 2.0, 2.0, 1.0, 0.0, 0.0, 5.0, 5.0, 6.0, 6.0, 1.0, 1.0, 1.0, 1.0];
    let boxes = Array::from_slice(&[1, 4, 4], &corners).unwrap();
    let scores = Array::from_slice(&[1, 2, 4], &[0.5, 0.9, 0.1, 0.2, 0.7, 0.7, 0.7, 0.7]).unwrap();
    let select = |most_kept, most_overlap| {
        Suppression { most_kept, most_overlap, least_score: 0.1 }.select(&boxes, &scores).unwrap()
    };
    assert_eq!(select(9, 0.4), [[0, 0, 1], [0, 0, 3], [0, 1, 0], [0, 1, 2], [0, 1, 3]]);
    assert_eq!(select(2, 0.5), [[0, 0, 1], [0, 0, 0], [0, 1, 0], [0, 1, 1]]);
}
