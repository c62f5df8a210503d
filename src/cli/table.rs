//! Text in aligned columns.

use super::output::escape;

/// Lays rows out in columns. It remembers their widths, so that the later rows of a watch line up.
#[derive(Default)]
pub(super) struct Table {
    widths: Vec<usize>,
}

impl Table {
    pub fn render(&mut self, rows: &[Vec<String>]) -> Vec<String> {
        for row in rows {
            self.widths.resize(self.widths.len().max(row.len()), 0);
            for (width, cell) in self.widths.iter_mut().zip(row) {
                *width = escape(cell).chars().count().max(*width);
            }
        }
        rows.iter().map(|row| self.line(row)).collect()
    }

    fn line(&self, row: &[String]) -> String {
        let mut line = String::new();
        for (cell, width) in row.iter().zip(&self.widths) {
            let cell = escape(cell);
            line.push_str(&cell);
            // Not `format!`, which panics on widths above 65,535.
            line.extend(std::iter::repeat_n(' ', width + 3 - cell.chars().count()));
        }
        line.truncate(line.trim_end().len());
        line
    }
}

/// A whole table under its headings, which are separated by spaces.
pub(super) fn table(headings: &str, rows: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
    let headings = headings.split_whitespace().map(str::to_owned).collect();
    Table::default().render(&std::iter::once(headings).chain(rows).collect::<Vec<_>>())
}

/// A row of anything that can be displayed.
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($cell.to_string()),*] };
}
pub(super) use row;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_are_as_wide_as_their_escaped_text() {
        assert_eq!(table("A B", [row!["x\ny", 1], row!["é", ""]]), ["A      B", r"x\ny   1", "é"]);
    }
}
