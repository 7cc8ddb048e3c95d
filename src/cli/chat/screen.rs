//! Where the chat is read and shown: a terminal with a line editor, or a pair of pipes.

use std::{
    collections::VecDeque,
    io::{self, IsTerminal, Write},
};

use anyhow::Result;
use crossterm::style::{ContentStyle, Stylize};
use futures_util::{AsyncWriteExt, future::poll_immediate};
use rustyline_async::{Readline, ReadlineEvent, SharedWriter};
use tokio::sync::mpsc;

use super::{
    story::{Piece, Tone},
    wrap::Wrap,
};
use crate::{cli::stdin, types::terminal::plain};

const PROMPT: &str = "> ";

pub(super) enum Typed {
    Line(String),
    Interrupt,
    End,
}

pub(super) enum Screen {
    Terminal(Box<Editor>),
    Pipes { lines: mpsc::Receiver<Result<String>>, is_mid_line: bool },
}

impl Screen {
    /// `limit` is the most bytes in a piped line.
    pub fn open(limit: usize) -> Result<Self> {
        Ok(match io::stdin().is_terminal() && io::stdout().is_terminal() {
            true => Self::Terminal(Box::new(Editor::open()?)),
            false => Self::Pipes { lines: stdin::lines(limit), is_mid_line: false },
        })
    }

    pub fn is_terminal(&self) -> bool {
        matches!(self, Self::Terminal(_))
    }

    /// It is cancel safe.
    pub async fn read(&mut self) -> Result<Typed> {
        match self {
            Self::Terminal(editor) => editor.read().await,
            Self::Pipes { lines, .. } => {
                Ok(lines.recv().await.transpose()?.map_or(Typed::End, Typed::Line))
            }
        }
    }

    pub async fn show(&mut self, pieces: Vec<Piece>) -> Result<()> {
        for piece in pieces {
            match piece {
                Piece::Words(words) => self.write(&words, ContentStyle::new()).await?,
                Piece::Break => self.end_line(ContentStyle::new()).await?,
                Piece::Line(tone, line) => {
                    let (mark, style) = look(tone);
                    self.end_line(ContentStyle::new()).await?;
                    self.write(&format!("{mark}{line}"), style).await?;
                    self.end_line(style).await?;
                }
            }
        }
        Ok(())
    }

    /// Ends the last line and takes the prompt away.
    pub async fn close(mut self) -> Result<()> {
        self.end_line(ContentStyle::new()).await?;
        if let Self::Terminal(editor) = &mut self {
            editor.readline.flush()?;
        }
        Ok(())
    }

    async fn write(&mut self, text: &str, style: ContentStyle) -> Result<()> {
        let text = plain(text);
        match self {
            Self::Terminal(editor) => {
                let rows = editor.wrap.push(&text, width()?);
                editor.print(&rows, style).await
            }
            Self::Pipes { is_mid_line, .. } => {
                *is_mid_line = text.chars().next_back().map_or(*is_mid_line, |last| last != '\n');
                write!(io::stdout(), "{text}")?;
                Ok(io::stdout().flush()?)
            }
        }
    }

    async fn end_line(&mut self, style: ContentStyle) -> Result<()> {
        match self {
            Self::Terminal(editor) => {
                let rest = editor.wrap.finish(width()?);
                editor.print(&rest, style).await?;
            }
            Self::Pipes { is_mid_line, .. } if *is_mid_line => {
                *is_mid_line = false;
                writeln!(io::stdout())?;
            }
            Self::Pipes { .. } => {}
        }
        Ok(())
    }
}

fn look(tone: Tone) -> (&'static str, ContentStyle) {
    let style = ContentStyle::new();
    match tone {
        Tone::Typed => (PROMPT, style.bold()),
        Tone::Note => ("· ", style.dim()),
        Tone::Question => ("? ", style.cyan()),
        Tone::Warning => ("! ", style.dark_yellow()),
    }
}

/// The columns that a row may fill. The last is left free, because writing there wraps.
fn width() -> io::Result<usize> {
    crossterm::terminal::size().map(|(columns, _)| usize::from(columns).saturating_sub(1).max(2))
}

/// Keeps the line being typed below everything that is printed.
pub(super) struct Editor {
    readline: Readline,
    writer: SharedWriter,
    wrap: Wrap,
    /// What was entered while something was being printed.
    ahead: VecDeque<ReadlineEvent>,
}

impl Editor {
    fn open() -> Result<Self> {
        let (mut readline, writer) = Readline::new(PROMPT.into())?;
        // The editor's own echo would land in the middle of a row of streamed text.
        readline.should_print_line_on(false, false);
        Ok(Self { readline, writer, wrap: Wrap::default(), ahead: VecDeque::new() })
    }

    async fn read(&mut self) -> Result<Typed> {
        let event = match self.ahead.pop_front() {
            Some(event) => event,
            None => self.readline.readline().await?,
        };
        Ok(match event {
            ReadlineEvent::Line(line) => {
                self.readline.add_history_entry(line.clone());
                Typed::Line(line)
            }
            ReadlineEvent::Interrupted => Typed::Interrupt,
            ReadlineEvent::Eof => Typed::End,
        })
    }

    async fn print(&mut self, rows: &str, style: ContentStyle) -> Result<()> {
        for row in rows.split_inclusive('\n') {
            let styled = style.apply(row.trim_end_matches('\n'));
            if row.ends_with('\n') {
                AsyncWriteExt::write_all(&mut self.writer, format!("{styled}\n").as_bytes())
                    .await?;
            } else {
                AsyncWriteExt::write_all(&mut self.writer, styled.to_string().as_bytes()).await?;
                AsyncWriteExt::flush(&mut self.writer).await?;
            }
            // The editor prints only while it is polled, and its writer must never find it full.
            while let Some(event) = poll_immediate(self.readline.readline()).await {
                self.ahead.push_back(event?);
            }
        }
        Ok(())
    }
}
