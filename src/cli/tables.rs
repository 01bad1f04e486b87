//! What the command prints in columns.

use comfy_table::{CellAlignment, Table};

use crate::words::{count, join, list, printable};
use crate::{Inspection, LayerInfo, Variant, WeightInfo};

/// Columns without any entry are left out, and those of `numbers` are aligned on the right.
fn table<const N: usize>(header: [&str; N], numbers: &[&str], rows: Vec<[String; N]>) -> String {
    let used: Vec<usize> = (0..N).filter(|&column| rows.iter().any(|row| !row[column].is_empty())).collect();
    let mut table = Table::new();
    table.load_style(comfy_table::presets::NOTHING).set_header(used.iter().map(|&column| header[column]));
    table.add_rows(rows.iter().map(|row| used.iter().map(|&column| printable(&row[column]))));
    for (column, &index) in table.column_iter_mut().zip(&used) {
        column.set_padding((0, 2));
        column.set_cell_alignment(if numbers.contains(&header[index]) {
            CellAlignment::Right
        } else {
            CellAlignment::Left
        });
    }
    table.trim_fmt()
}

/// A table of variants for each family.
pub fn layer_types(markdown: bool) -> String {
    const HEADER: [&str; 5] = ["layer", "variant", "from", "models", "note"];
    let cells = |variant: &Variant| {
        let told_by = variant.told_by();
        let note = join([variant.note, &told_by].into_iter().filter(|part| !part.is_empty()), "; ");
        [variant.layer_type, variant.fork, variant.origin, variant.serves, &note].map(String::from)
    };
    let markdown_row = |[layer, fork, origin, models, note]: [String; 5]| {
        format!("| `{layer}` | `{fork}` | {origin} | {models} | {note} |")
    };
    let family = |(title, variants): &(&str, &[Variant])| {
        let rows = variants.iter().map(cells);
        if markdown {
            let header = format!("| {} |\n|{}", join(HEADER, " | "), "---|".repeat(HEADER.len()));
            format!("### {title}\n\n{header}\n{}", join(rows.map(markdown_row), "\n"))
        } else {
            format!("{title}\n{}", table(HEADER, &[], rows.collect()))
        }
    };
    join(crate::layer_families().iter().map(family), "\n\n")
}

pub fn passes() -> String {
    let row = |pass: &crate::Pass| {
        let when = match (pass.is_default, pass.is_portable) {
            (true, _) => "yes",
            (_, true) => "converting",
            _ => "no",
        };
        [pass.name, when, pass.summary].map(String::from)
    };
    table(["pass", "default", "what it does"], &[], crate::passes().iter().map(row).collect())
}

/// `1,234,567`
fn grouped(number: u64) -> String {
    join(number.to_string().as_bytes().rchunks(3).rev().map(String::from_utf8_lossy), ",")
}

fn range(weight: &WeightInfo) -> Option<String> {
    let short = |value: f32| {
        if value == 0.0 || (1e-3..1e5).contains(&value.abs()) { format!("{value:.4}") } else { format!("{value:.2e}") }
    };
    let range = weight.range?;
    let nan = if range.nan > 0 { format!(" ({} NaN)", range.nan) } else { String::new() };
    Some(format!("{}..{}{nan}", short(range.min), short(range.max)))
}

fn layer_row(layer: &LayerInfo) -> [String; 9] {
    let nonzero = |number: u64| if number > 0 { grouped(number) } else { String::new() };
    // Layers with hundreds of tops exist, and one would widen the whole table.
    let shapes = layer.tops.iter().filter_map(|top| top.shape.as_ref()).take(4).map(list);
    [
        format!("{:.200}", layer.name),
        format!("{:.200}", layer.kind),
        join(layer.parameters.iter().map(|(name, value)| format!("{name} {value}")), ", "),
        join(shapes.chain(layer.tops.get(4).map(|_| "…".into())), " "),
        join(layer.weights.iter().map(|weight| list(&weight.shape)), " "),
        nonzero(layer.weights.iter().map(|weight| weight.count).fold(0, u64::saturating_add)),
        nonzero(layer.multiply_adds.unwrap_or(0)),
        join(layer.weights.iter().filter_map(range), " "),
        layer.problem.as_ref().map(|problem| format!("{problem:.200}")).unwrap_or_default(),
    ]
}

pub fn inspection(found: &Inspection) -> String {
    let mut lines =
        vec![printable(&found.name).into_owned() + &join(found.opset.map(|opset| format!(", opset {opset}")), "")];
    if let Some(mean) = &found.mean {
        return format!("{}\nshape {}\nchannel means {}", lines[0], list(&mean.shape), join(&mean.channel_means, ","));
    }
    lines.extend(found.inputs.iter().map(|input| format!("input  {input}")));
    lines.extend(found.outputs.iter().map(|output| format!("output {output}")));
    lines.extend(found.variants.iter().map(|variant| format!("read   {variant}")));
    let header = ["layer", "type", "parameters", "tops", "weights", "count", "multiply-adds", "range", "problem"];
    lines.push(format!(
        "\n{}\n",
        table(header, &["count", "multiply-adds"], found.layers.iter().map(layer_row).collect())
    ));

    let mut totals = vec![count(found.layers.len(), if found.opset.is_some() { "node" } else { "layer" })];
    totals.push(format!("{} weights", grouped(found.weight_count)));
    totals.extend((found.multiply_adds > 0).then(|| format!("{} multiply-adds", grouped(found.multiply_adds))));
    let unsupported = found.layers.iter().filter(|layer| !layer.supported).count();
    totals.extend((unsupported > 0).then(|| format!("{unsupported} unsupported")));
    lines.push(format!("total: {}", totals.join(", ")));
    lines.join("\n")
}
