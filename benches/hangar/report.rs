//! Prints the results as a Markdown table, each beside its target.

pub struct Row {
    pub measure: &'static str,
    /// What Hangar is compared with: the bare runtime, unless the scenario says otherwise.
    pub floor: Option<f64>,
    pub hangar: f64,
    pub target: Option<Target>,
}

#[derive(Clone, Copy)]
pub enum Target {
    RatioAtMost(f64),
    RatioAtLeast(f64),
    TimesLess(f64),
    Under(f64),
    AtMost(f64),
    AtLeast(f64),
}

fn line([scenario, measure, floor, hangar, ratio, target]: [&str; 6]) {
    println!("| {scenario:<14} | {measure:<46} | {floor:>8} | {hangar:>8} | {ratio:>7} | {target:<16} |");
}

pub fn print_heading() {
    line(["Scenario", "", "Baseline", "Hangar", "Ratio", "Target"]);
    line(["---", "---", "--:", "--:", "--:", "---"]);
}

pub fn print(scenario: &str, rows: &[Row]) {
    for row in rows {
        let ratio = row.floor.map(|floor| row.hangar / floor);
        let shown = |ratio: f64| match row.target {
            Some(Target::TimesLess(_)) => format!("1/{}", figure(ratio.recip())),
            _ => format!("{}×", figure(ratio)),
        };
        line([
            scenario,
            row.measure,
            &row.floor.map(figure).unwrap_or_default(),
            &figure(row.hangar),
            &ratio.map(shown).unwrap_or_default(),
            &row.target.map(|target| verdict(target, row.hangar, ratio)).unwrap_or_default(),
        ]);
    }
}

pub fn figure(value: f64) -> String {
    let decimals = if value < 10.0 { 2 } else { usize::from(value < 100.0) };
    format!("{value:.decimals$}")
}

fn verdict(target: Target, value: f64, ratio: Option<f64>) -> String {
    let (wanted, met) = match target {
        Target::RatioAtMost(most) => (format!("≤ {most}×"), ratio.is_some_and(|r| r <= most)),
        Target::RatioAtLeast(least) => (format!("≥ {least}×"), ratio.is_some_and(|r| r >= least)),
        Target::TimesLess(times) => (format!("≤ 1/{times}"), ratio.is_some_and(|r| r * times <= 1.0)),
        Target::AtMost(most) => (format!("≤ {}", figure(most)), value <= most),
        Target::AtLeast(least) => (format!("≥ {least}"), value >= least),
        Target::Under(limit) => (format!("< {limit}"), value < limit),
    };
    format!("{wanted}: {}", if met { "met" } else { "MISSED" })
}
