//! What a verb prints, in each format. All text passes through [`text::escape`] here.

use std::cell::Cell;
use std::fmt::Display;
use std::io::{self, BufWriter, Write};

use indicatif::ProgressBar;
use serde_json::{Value as Json, json};

use crate::error::Outcome;
use crate::text;

#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
#[value(rename_all = "snake_case")]
pub(crate) enum Format {
    #[default]
    Table,
    PrettyTable,
    Csv,
    Json,
}

/// A column of a listing. rabbitmqctl calls it an info item.
#[derive(Clone, Copy)]
pub(crate) struct Column {
    pub(crate) name: &'static str,
    /// Its field in the API's answer. Dots reach a nested one.
    pub(crate) field: &'static str,
    style: Style,
}

#[derive(Clone, Copy)]
pub(crate) enum Style {
    Plain,
    FieldTable,
    /// JSON, which rabbitmqctl treats as text in every format.
    Document,
    /// Made from the field by this function.
    Derived(fn(&Json) -> Json),
}

impl Column {
    pub(crate) const fn new(name: &'static str) -> Self {
        Self {
            name,
            field: name,
            style: Style::Plain,
        }
    }

    pub(crate) const fn from(self, field: &'static str) -> Self {
        Self { field, ..self }
    }

    pub(crate) const fn style(self, style: Style) -> Self {
        Self { style, ..self }
    }

    fn source<'a>(&self, item: &'a Json) -> &'a Json {
        self.field.split('.').fold(item, |json, name| &json[name])
    }

    fn json(&self, item: &Json) -> Json {
        let value = self.source(item);
        match self.style {
            Style::Plain => value.clone(),
            Style::FieldTable => text::typed_fields(value),
            Style::Document => value.to_string().into(),
            Style::Derived(derive) => derive(value),
        }
    }

    fn cell(&self, item: &Json) -> String {
        let cell = match (self.style, self.source(item)) {
            (Style::FieldTable, table) if !table.is_null() => text::erlang_term(table),
            _ => text::plain(&self.json(item)).into_owned(),
        };
        text::escape(&cell).into_owned()
    }
}

pub(crate) struct Output {
    format: Format,
    is_quiet: bool,
    has_headers: bool,
    has_result: Cell<bool>,
}

impl Output {
    pub(crate) fn new(format: Format, is_quiet: bool, has_headers: bool) -> Self {
        Self {
            format,
            is_quiet,
            has_headers,
            has_result: Cell::new(false),
        }
    }

    pub(crate) fn is_json(&self) -> bool {
        self.format == Format::Json
    }

    /// Says what is about to happen. A reader that has gone must not keep it from happening.
    pub(crate) fn inform(&self, message: impl Display) {
        if !self.is_quiet && matches!(self.format, Format::Table | Format::PrettyTable) {
            let _ = writeln!(io::stdout(), "{}", text::escape(&message.to_string()));
        }
    }

    /// Draws on standard error, and only if that is a terminal.
    pub(crate) fn progress_bar(&self) -> ProgressBar {
        match self.is_quiet {
            true => ProgressBar::hidden(),
            false => ProgressBar::no_length(),
        }
    }

    /// Prints a result that is not a listing: `json` in that format, and `lines` in any other.
    pub(crate) fn result(&self, json: Json, lines: &[impl AsRef<str>]) -> Outcome {
        let mut out = self.begin_result();
        if self.is_json() {
            writeln!(out, "{}", text::escape(&json.to_string()))?;
        } else {
            for line in lines {
                writeln!(out, "{}", text::escape(line.as_ref()))?;
            }
        }
        Ok(out.flush()?)
    }

    pub(crate) fn message(&self, message: impl AsRef<str>) -> Outcome {
        self.result(
            json!({"result": "ok", "message": message.as_ref()}),
            &[message],
        )
    }

    /// Prints a document of the broker's making, whatever the format.
    pub(crate) fn document(&self, json: &Json) -> Outcome {
        self.result(json.clone(), &[json.to_string()])
    }

    pub(crate) fn table(&self, columns: &[Column], items: &[Json]) -> Outcome {
        let mut out = self.begin_result();
        // As in rabbitmqctl, no rows means no header.
        let header = (self.has_headers && !items.is_empty())
            .then(|| Vec::from_iter(columns.iter().map(|it| it.name.to_owned())));
        let cells = |item| Vec::from_iter(columns.iter().map(|it| it.cell(item)));
        let mut rows = header.into_iter().chain(items.iter().map(cells));
        match self.format {
            Format::Table => rows.try_for_each(|row| writeln!(out, "{}", row.join("\t")))?,
            Format::Csv => rows.try_for_each(|row| write_csv(&mut out, &row))?,
            Format::PrettyTable => write_aligned(&mut out, &Vec::from_iter(rows))?,
            Format::Json => write_json(&mut out, columns, items)?,
        }
        Ok(out.flush()?)
    }

    /// Whoever asks for JSON always gets some.
    pub(crate) fn finish(&self) -> Outcome {
        match self.has_result.get() {
            true => Ok(()),
            false => self.result(json!({"result": "ok"}), &[""; 0]),
        }
    }

    pub(crate) fn begin_result(&self) -> impl Write + use<> {
        self.has_result.set(true);
        BufWriter::new(io::stdout().lock())
    }
}

fn write_csv(out: &mut impl Write, row: &[String]) -> io::Result<()> {
    let quoted = row
        .iter()
        .map(|it| format!("\"{}\"", it.replace('"', "\"\"")));
    writeln!(out, "{}", Vec::from_iter(quoted).join(","))
}

fn write_aligned(out: &mut impl Write, rows: &[Vec<String>]) -> io::Result<()> {
    /// One long cell must not pad every row to its length.
    const PADDED_WIDTH_MAX: usize = 80;
    let width_of = |index: usize| {
        let widths = rows.iter().map(|row| row[index].chars().count());
        widths.max().unwrap_or(0).min(PADDED_WIDTH_MAX)
    };
    let widths = Vec::from_iter((0..rows.first().map_or(0, Vec::len)).map(width_of));
    for row in rows {
        let padded = row
            .iter()
            .zip(&widths)
            .map(|(it, &width)| format!("{it:width$}"));
        writeln!(out, "{}", Vec::from_iter(padded).join(" │ ").trim_end())?;
    }
    Ok(())
}

/// An object a line, with its fields in the order of the columns.
fn write_json(out: &mut impl Write, columns: &[Column], items: &[Json]) -> io::Result<()> {
    writeln!(out, "[")?;
    for (index, item) in items.iter().enumerate() {
        let field = |column: &Column| format!("\"{}\":{}", column.name, column.json(item));
        let fields = Vec::from_iter(columns.iter().map(field)).join(",");
        let separator = if index == 0 { "" } else { "," };
        writeln!(out, "{separator}{{{}}}", text::escape(&fields))?;
    }
    writeln!(out, "]")
}
