//! Windows as flags have them, such as `Mon-Fri 20:00-07:00 max=0`.

use geass_resources::{BudgetWindow, Day, NodeCount, Schedule, Window};

const DAYS: [&str; 7] =
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// Aliases, because clap gives `Option` a meaning of its own.
pub type ScheduleOrNone = Option<Schedule>;
pub type WindowOrNone = Option<BudgetWindow>;

fn day(text: &str) -> Result<usize, String> {
    let found =
        DAYS.iter().position(|day| text.len() >= 3 && day.starts_with(&text.to_ascii_lowercase()));
    found.ok_or_else(|| format!("{text:?} is no day: write it as Mon, Mon-Fri or Sat,Sun"))
}

/// The window, and the values of `min` and `max`.
fn parse(text: &str) -> Result<(Window, [Option<&str>; 2]), String> {
    let (mut window, mut bounds) = (Window::default(), [None; 2]);
    for word in text.split([' ', ',']).filter(|word| !word.is_empty()) {
        let (first, last) = word.split_once('-').unwrap_or((word, word));
        match word.split_once('=') {
            Some((key, value)) if key.eq_ignore_ascii_case("min") => bounds[0] = Some(value),
            Some((key, value)) if key.eq_ignore_ascii_case("max") => bounds[1] = Some(value),
            Some((key, _)) => return Err(format!("there is no {key:?}: give min=N or max=N")),
            None if word.starts_with(|it: char| it.is_ascii_digit()) => {
                if first == word || window.from.is_some() {
                    return Err("give one span of time, such as 20:00-07:00".to_owned());
                }
                (window.from, window.to) = (Some(first.to_owned()), Some(last.to_owned()));
            }
            None => {
                let (first, last) = (day(first)?, day(last)?);
                let days =
                    (first..=if last < first { last + 7 } else { last }).map(|at| Day::ALL[at % 7]);
                window.days = Day::ALL
                    .into_iter()
                    .filter(|it| window.days.contains(it) || days.clone().any(|day| day == *it))
                    .collect();
            }
        }
    }
    Ok((window, bounds))
}

pub fn schedule(text: &str) -> Result<ScheduleOrNone, String> {
    let (window, bounds) = parse(text)?;
    let count = |text: &str| text.parse().map_err(|_| format!("{text:?} is no number of nodes"));
    let [min_nodes, max_nodes] = bounds.map(|it| it.map(count).transpose());
    let schedule = Schedule { window, min_nodes: min_nodes?, max_nodes: max_nodes? };
    Ok((!text.trim().is_empty()).then_some(schedule))
}

pub fn node_count(text: &str) -> NodeCount {
    text.trim().parse().map_or_else(|_| NodeCount::Text(text.trim().to_owned()), NodeCount::Number)
}

pub fn budget_window(text: &str) -> Result<WindowOrNone, String> {
    match parse(text)? {
        _ if text.trim().is_empty() => Ok(None),
        (window, [None, Some(most)]) => {
            Ok(Some(BudgetWindow { window, max_nodes: node_count(most) }))
        }
        _ => Err("write it as \"Mon-Fri 09:00-17:00 max=0\"".to_owned()),
    }
}

pub fn describe(window: &Window, min: Option<impl ToString>, max: Option<impl ToString>) -> String {
    let days = Vec::from_iter(window.days.iter().map(|day| format!("{day:?}"))).join(",");
    let [from, to] = [&window.from, &window.to].map(|it| it.as_deref().unwrap_or("00:00"));
    let mut words = vec![days, format!("{from}-{to}")];
    words.extend(min.map(|it| format!("min={}", it.to_string())));
    words.extend(max.map(|it| format!("max={}", it.to_string())));
    words.join(" ").trim_start().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schedule_is_read_as_people_write_it_and_shown_so_that_it_reads_again() {
        for (text, shown) in [
            ("mon-fri 20:00-7:00 max=0", "Mon,Tue,Wed,Thu,Fri 20:00-7:00 max=0"),
            ("Saturday, Sun MIN=1 max=2", "Sat,Sun 00:00-00:00 min=1 max=2"),
            ("Fri-Mon min=3", "Mon,Fri,Sat,Sun 00:00-00:00 min=3"),
            ("08:00-18:00 min=3", "08:00-18:00 min=3"),
        ] {
            let read = schedule(text).unwrap().unwrap();
            assert_eq!(describe(&read.window, read.min_nodes, read.max_nodes), shown);
            assert_eq!(schedule(shown).unwrap().unwrap().window.days, read.window.days);
        }
        for (text, words) in [
            ("Mo max=1", "no day"),
            ("20:00 max=1", "one span"),
            ("most=1", "min=N"),
            ("max=x", "no number"),
        ] {
            assert!(schedule(text).unwrap_err().contains(words), "{text}");
        }
        assert_eq!(budget_window("Sun max=10%").unwrap().unwrap().max_nodes.of(15), Ok(2));
    }
}
