//! Draws the comparison with the peer: a pair of bars for each row, each pair on its own scale.

use maud::html;

use crate::report::{Row, figure};

const ROW_HEIGHT: usize = 56;
const LONGEST_BAR: f64 = 520.0;

pub fn svg(rows: &[Row]) -> String {
    let height = rows.len() * ROW_HEIGHT + 16;
    let drawing = html! {
        svg xmlns="http://www.w3.org/2000/svg" width="700" height=(height) font-family="sans-serif" font-size="12" {
            rect width="100%" height="100%" fill="#fff" {}
            @for (index, row) in rows.iter().enumerate() {
                @let peer = row.floor.unwrap_or_default();
                g transform={ "translate(16 " (index * ROW_HEIGHT + 22) ")" } {
                    text font-weight="bold" { (row.measure) }
                    @for (y, name, value, colour) in [(6, "OpenClaw", peer, "#9aa4af"), (21, "Hangar", row.hangar, "#0b63ce")] {
                        @let width = (LONGEST_BAR * value / peer.max(row.hangar)).round();
                        text y=(y + 10) { (name) }
                        rect x="72" y=(y) width=(width) height="12" fill=(colour) {}
                        text x=(width + 78.0) y=(y + 10) { (figure(value)) }
                    }
                }
            }
        }
    };
    drawing.into_string() + "\n"
}
