//! Outcomes as the JUnit XML that CI systems read: a suite for each model.

use std::path::Path;
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result};
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};
use quick_xml::writer::ElementWriter;

use super::{Outcome, Verdict};
use crate::console::{printable, printable_lines};

type Xml = Writer<Vec<u8>>;

/// The outcomes of one model must be next to each other.
pub fn write(path: &Path, outcomes: &[Outcome]) -> Result<()> {
    let mut xml = Writer::new_with_indent(Vec::new(), ' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    with_totals(xml.create_element("testsuites"), "dlr test", outcomes).write_inner_content(|xml| {
        outcomes.chunk_by(|a, b| a.model == b.model).try_for_each(|suite| write_suite(xml, suite))
    })?;
    xml.get_mut().push(b'\n');
    fs::write(path, xml.into_inner()).with_context(|| format!("cannot write {}", path.display()))
}

fn write_suite(xml: &mut Xml, outcomes: &[Outcome]) -> io::Result<()> {
    with_totals(xml.create_element("testsuite"), &outcomes[0].model, outcomes)
        .write_inner_content(|xml| outcomes.iter().try_for_each(|outcome| write_case(xml, outcome)))
        .map(drop)
}

fn write_case(xml: &mut Xml, outcome: &Outcome) -> io::Result<()> {
    let case = xml
        .create_element("testcase")
        .with_attribute(("classname", printable(&outcome.model).as_str()))
        .with_attribute(("name", printable(&outcome.case).as_str()))
        .with_attribute(("time", seconds(outcome.time).as_str()));
    let (tag, details) = match &outcome.verdict {
        Verdict::Passed => return case.write_empty().map(drop),
        Verdict::Differs(details) => ("failure", printable_lines(details)),
        Verdict::Broken(details) => ("error", printable_lines(details)),
    };
    case.write_inner_content(|xml| {
        xml.create_element(tag)
            .with_attribute(("message", details.lines().next().unwrap_or_default()))
            .write_text_content(BytesText::new(&details))
            .map(drop)
    })
    .map(drop)
}

fn with_totals<'a>(
    element: ElementWriter<'a, Vec<u8>>,
    name: &str,
    outcomes: &[Outcome],
) -> ElementWriter<'a, Vec<u8>> {
    let count =
        |is: fn(&Verdict) -> bool| outcomes.iter().filter(|outcome| is(&outcome.verdict)).count().to_string();
    element
        .with_attribute(("name", printable(name).as_str()))
        .with_attribute(("tests", outcomes.len().to_string().as_str()))
        .with_attribute(("failures", count(|verdict| matches!(verdict, Verdict::Differs(_))).as_str()))
        .with_attribute(("errors", count(|verdict| matches!(verdict, Verdict::Broken(_))).as_str()))
        .with_attribute(("time", seconds(outcomes.iter().map(|outcome| outcome.time).sum()).as_str()))
}

fn seconds(time: Duration) -> String {
    format!("{:.3}", time.as_secs_f64())
}
