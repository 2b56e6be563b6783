//! What can go wrong, and where.

/// The result of every fallible call in this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// A problem and its place. The caller words the place: it knows the file and the class names.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{problem}")]
pub struct Error {
    /// What is wrong.
    pub problem: Problem,
    /// The row within the batch.
    pub row: Option<usize>,
    /// The class column.
    pub column: Option<usize>,
}

/// A piece of a message.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Part {
    /// Words.
    Text(String),
    /// A setting to change, with its value if one is advised. Each interface spells it its own way.
    Keyword(String, Option<String>),
}

impl Error {
    /// The message, with its keywords apart.
    pub fn parts(&self) -> Vec<Part> {
        let part = |(index, piece): (usize, &str)| match piece.split_once('=') {
            _ if index % 2 == 0 => Part::Text(piece.into()),
            Some((name, value)) => Part::Keyword(name.into(), Some(value.into())),
            None => Part::Keyword(piece.into(), None),
        };
        self.to_string().split('`').enumerate().map(part).collect()
    }
}

/// Each message names the likely mend, with keywords in backticks. None quotes a user's text.
#[allow(missing_docs, reason = "the messages are the documentation")]
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Problem {
    #[error("the value is NaN or missing; fill it in or drop the row")]
    NotANumber,
    #[error(
        "{0} is not a probability in [0, 1]; for raw model outputs pass `logits=True`, \
         and for scores of your own `score=precomputed`"
    )]
    NotAProbability(f64),
    #[error("a logit is +inf; clip the logits or pass probabilities")]
    InfiniteLogit,
    #[error("every logit is -inf; at least one class must be possible")]
    NoFiniteLogit,
    #[error(
        "the probabilities sum to {0:.6}, not 1; check for a missing or extra class column, \
         or pass `score=membership` if each class has a probability of its own"
    )]
    RowSum(f64),
    #[error("an infinite score cannot be averaged; clip the scores or use `rule=max`")]
    InfiniteScore,
    #[error("the candidate set is empty; list every class if nothing is known of the label")]
    NoCandidate,
    #[error(
        "label {label} is not a column index from 0 to {}; \
         pass `classes` with the label of each column", .n_classes.saturating_sub(1)
    )]
    UnknownLabel { label: i64, n_classes: usize },
    #[error(
        "the offsets are broken; they must start at 0, never fall, and end at the number of indices"
    )]
    BrokenOffsets,
    #[error("the labels are out of order; do not write to arrays that a LabelSets was built from")]
    UnsortedLabels,
    #[error(
        "a mask holds only 0 and 1, but this one holds {0}; for rows of labels use \
         LabelSets.from_lists, and for votes Votes.from_counts"
    )]
    NotAMask(f64),
    #[error("{0} is not a log-probability; apply log_softmax before taking the top k")]
    NotALogProbability(f64),
    #[error(
        "the listed probabilities sum to {0:.6}, which is above 1; apply log_softmax before \
         taking the top k, or pass `score=membership` if each class has a probability of its own"
    )]
    ListedSum(f64),
    #[error("class {0} is listed twice, with different log-probabilities; list it once")]
    ListedTwice(i64),
    #[error("no class is listed; give at least one with a finite log-probability")]
    NothingListed,
    #[error("the index {index} is not from 0 to {}; correct n_classes, or pad with -1", .n_classes - 1)]
    UnknownIndex { index: i64, n_classes: usize },
    #[error("{0} is not a weight; weights must be finite and at least 0")]
    BadWeight(f64),
    #[error("the weight {0} is above the bound {1}; raise `max_weight`, or clip the weights to it")]
    AboveMaxWeight(f64, f64),
    #[error("a label outside the candidates has weight; add it to them, or set its weight to 0")]
    WeightOutsideCandidates,
    #[error("the weights sum to 0; give at least one candidate a positive weight")]
    NoWeight,
    #[error("got {expected} {unit} of {of} but {found} of {what}; they pair by position")]
    Shape {
        of: &'static str,
        what: &'static str,
        unit: &'static str,
        expected: usize,
        found: usize,
    },
    #[error("got {0} classes; pass from 1 to {max} class columns", max = crate::MAX_CLASSES)]
    ClassCount(usize),
    #[error(
        "the data changed between passes; the source must give the same rows each time, \
         from a fresh iterator (for data seen once, use Calibrator)"
    )]
    Changed,
    #[error("{0}")]
    Invalid(&'static str),
    #[error("interrupted")]
    Interrupted,
}

impl Problem {
    pub(crate) fn in_row(self, row: usize) -> Error {
        Error {
            row: Some(row),
            ..self.into()
        }
    }

    pub(crate) fn in_cell(self, row: usize, column: usize) -> Error {
        Error {
            column: Some(column),
            ..self.in_row(row)
        }
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self {
            problem,
            row: None,
            column: None,
        }
    }
}

/// Fails with `message` unless `condition` holds.
pub(crate) fn ensure(condition: bool, message: &'static str) -> Result<()> {
    condition
        .then_some(())
        .ok_or_else(|| Problem::Invalid(message).into())
}
