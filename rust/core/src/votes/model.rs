//! The annotators' model of Dawid and Skene (1979), fitted by expectation-maximisation.
//!
//! On votes alone, an item's class is taken to be one of the labels that it was given. That keeps
//! the work in proportion to the answers, and an annotator who is alone on an item from being
//! overruled by the commonest class, which is how the plain model collapses on labelling rules.
//! With a classifier's probabilities as each item's prior, every class is possible.
//!
//! A saved audit holds a digest of what `fit` and `best` gave under a prior, so those results
//! must not change, under either [`Weighing`].

mod best;
mod disputes;

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};

pub use self::best::Weighing;
use self::disputes::{Disputes, SplitVotes};
use super::cells::{Vote, VoteCells, VoteRows};
use super::confusion::{Confusion, ONE, add, ln, on_fine_grid, on_grid};
use crate::error::{Problem, Result, ensure};
use crate::input::Matrix;
use crate::kernels::Kernels;
use crate::runtime::{Runtime, block_rows, split};

/// Each annotator is shrunk to the pool of all by this many answers a class.
const PSEUDO_ANSWERS: f64 = 8.0;
/// On votes alone, a matrix with fewer answers for each of its cells would learn their noise.
const LEAST_ANSWERS_PER_CELL: usize = 12;
/// On votes alone, the rounds would drive a rare confusion to 0 without these answers in its cell.
const SMOOTHING: f64 = 0.5;
/// [`PSEUDO_ANSWERS`] under a classifier's prior, where the doubts matter as well as the best labels.
const PSEUDO_ANSWERS_UNDER_A_PRIOR: f64 = 64.0;
/// People err on the same items, so their votes say less beside a prior than the model assumes.
const PRIOR_EMPHASIS: f64 = 1.5;
/// So many that an annotator is the pool.
const POOLED: f64 = 1e15;
/// Added to a classifier's probabilities, so that enough votes can overrule a 0.
const LEAST_PRIOR: f64 = 1e-7;
/// Counts above this say no more, and would overflow.
const MOST_WEIGHT: f64 = 1e9;
/// An annotator is a rule if chance would make all their answers alike less often than e^-10.
const RULE_SURPRISE: f64 = 10.0;
const POWERS: Range<f64> = 0.05..5.0;

/// How annotators err, and how common each class is.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct AnnotatorModel {
    confusion: Confusion,
    log_shares: Vec<f64>,
    /// A classifier's probabilities are raised to this power: its inverse temperature.
    power: f64,
}

/// A classifier's outputs for the items.
pub struct Prior<'a> {
    /// Items by classes.
    pub values: Matrix<'a, f64>,
    /// Whether they are logits, and not probabilities.
    pub logits: bool,
}

/// One annotator's answers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Agreement {
    /// How many they gave.
    pub answers: f64,
    /// How many of those are on items that someone else answered too. It is 0 if that was always
    /// the same person, since their votes cannot tell which of the two is right.
    pub compared: f64,
    /// How many of those the model expects to be right.
    pub right: f64,
}

/// The running counts behind an [`Agreement`].
#[derive(Clone, Default)]
struct Comparisons {
    /// All answers, those compared, and those right.
    counts: [u64; 3],
    /// Who else answered the annotator's items.
    partners: People,
}

/// A set of annotators, told apart only up to two.
#[derive(Clone, Copy, Default, PartialEq)]
enum People {
    #[default]
    Nobody,
    One(i32),
    Several,
}

impl People {
    fn and(self, others: Self) -> Self {
        match (self, others) {
            (Self::Nobody, people) | (people, Self::Nobody) => people,
            (ours, theirs) if ours == theirs => ours,
            _ => Self::Several,
        }
    }
}

/// What the E step judges an item by, beside the model.
enum Evidence<'a, 'b> {
    Prior(&'a Prior<'b>),
    VotesAlone(SplitVotes),
}

/// What one E step adds up.
struct Counts {
    answers: Vec<u64>,
    classes: Vec<u64>,
    /// The first derivative of the log-likelihood by the power, and the Fisher information.
    slope: i128,
    information: i128,
}

impl Counts {
    fn add(&mut self, other: &Self) {
        add_all(&mut self.answers, &other.answers);
        add_all(&mut self.classes, &other.classes);
        self.slope += other.slope;
        self.information += other.information;
    }
}

/// One item's votes, the classes that it may have, and their scores or probabilities.
#[derive(Default)]
struct Item {
    votes: Vec<Vote>,
    classes: Vec<u32>,
    scores: Vec<f64>,
}

/// Room for a block of items, each with every class.
#[derive(Default)]
struct Block {
    item: Item,
    stored: Vec<f64>,
    log_prior: Vec<f64>,
    /// In proportion to the posterior, with 1 as each row's largest.
    odds: Vec<f64>,
}

impl Item {
    #[inline(always)]
    fn read(&mut self, votes: &VoteRows, row: usize) -> Result<()> {
        votes.read(row, &mut self.votes)?;
        self.round_weights(votes);
        Ok(())
    }

    #[inline(always)]
    fn round_weights(&mut self, votes: &VoteRows) {
        for vote in &mut self.votes {
            // Annotators are numbered as they appear, so their order must not show in a sum.
            vote.weight = match votes.annotators {
                Some(_) if vote.weight != 1.0 => on_grid(vote.weight),
                _ => vote.weight.min(MOST_WEIGHT),
            };
        }
    }

    /// Reads an item, whose classes are the labels with a vote.
    #[inline(always)]
    fn read_voted(&mut self, votes: &VoteRows, row: usize) -> Result<()> {
        self.read(votes, row)?;
        self.list_voted();
        Ok(())
    }

    #[inline(always)]
    fn list_voted(&mut self) {
        self.classes.clear();
        self.classes
            .extend(self.votes.iter().map(|vote| vote.label));
        self.classes.dedup();
    }

    /// Adds each vote to its annotator's counts. The scores must be the posterior.
    fn compare(&self, comparisons: &mut [Comparisons]) {
        let labels = self.votes.chunk_by(|a, b| a.label == b.label);
        for (votes, probability) in labels.zip(&self.scores) {
            for vote in votes {
                let Some(found) = comparisons.get_mut(vote.annotator as usize) else {
                    continue;
                };
                let partners = self.people_but(vote.annotator);
                found.partners = found.partners.and(partners);
                add(&mut found.counts[0], vote.weight);
                if partners != People::Nobody {
                    add(&mut found.counts[1], vote.weight);
                    add(&mut found.counts[2], vote.weight * probability);
                }
            }
        }
    }

    /// Who else answered this item.
    fn people_but(&self, annotator: i32) -> People {
        let mut people = People::Nobody;
        for vote in self.votes.iter().filter(|vote| vote.annotator != annotator) {
            people = people.and(People::One(vote.annotator));
            if people == People::Several {
                break;
            }
        }
        people
    }

    /// Makes the scores each label's share of the votes.
    fn vote_shares(&mut self) {
        let labels = self.votes.chunk_by(|a, b| a.label == b.label);
        let total = |votes: &[Vote]| votes.iter().map(|vote| vote.weight).sum::<f64>();
        self.scores.clear();
        self.scores.extend(labels.map(total));
        normalise(&mut self.scores);
    }
}

impl AnnotatorModel {
    /// Fits the model in `rounds` rounds, starting from each item's shares of the votes.
    ///
    /// The temperature of a `prior` is fitted too.
    pub fn fit(
        votes: &VoteRows,
        prior: Option<&Prior>,
        rounds: usize,
        runtime: &Runtime,
    ) -> Result<Self> {
        check(votes, votes.n_classes, prior)?;
        let (given, by_rules) = survey(votes)?;
        let answers_per_cell = votes.labels.len() / votes.n_classes.max(1).saturating_pow(2);
        let wants_matrices = prior.is_some() || answers_per_cell >= LEAST_ANSWERS_PER_CELL;
        let smoothing = if prior.is_some() { 0.0 } else { SMOOTHING };
        let mut model = Self {
            confusion: Confusion::new(votes.n_classes, wants_matrices, given.into_iter()),
            log_shares: vec![0.0; votes.n_classes],
            power: 1.0,
        };
        let pseudo = match prior {
            None => PSEUDO_ANSWERS,
            // A rule has one answer whatever the class, so its own matrix would say nothing.
            Some(_) if by_rules => POOLED,
            Some(_) => PSEUDO_ANSWERS_UNDER_A_PRIOR,
        };
        let evidence = match prior {
            Some(prior) => Evidence::Prior(prior),
            None => Evidence::VotesAlone(SplitVotes::new(&model, votes, runtime)?),
        };
        let mut spare = Vec::new();
        for round in 0..rounds {
            let counts = model.expect(votes, &evidence, round == 0, &mut spare, runtime)?;
            model
                .confusion
                .estimate(&counts.answers, pseudo, smoothing, runtime)?;
            // How often rules fire says little of how common their classes are.
            if !by_rules {
                let log_share = |&count: &u64| on_grid(ln(count as f64 / ONE + 1.0));
                model.log_shares = counts.classes.iter().map(log_share).collect();
            }
            if counts.information > 0 {
                let newton = counts.slope as f64 / counts.information as f64;
                let step = newton.clamp(-model.power / 2.0, model.power);
                model.power = (model.power + step).clamp(POWERS.start, POWERS.end);
            }
            spare.push(counts.answers);
        }
        if prior.is_some() && !by_rules {
            model.power *= PRIOR_EMPHASIS;
        }
        Ok(model)
    }

    /// The E step. The first one takes the shares of the votes for the posterior.
    fn expect(
        &self,
        votes: &VoteRows,
        evidence: &Evidence,
        is_first: bool,
        spare: &mut Vec<Vec<u64>>,
        runtime: &Runtime,
    ) -> Result<Counts> {
        let kernels = runtime.kernels;
        match evidence {
            Evidence::Prior(_) if is_first => {
                let count = |counts: &mut Counts, item: &mut Item, rows: Range<usize>| {
                    for row in rows {
                        item.read_voted(votes, row)?;
                        item.vote_shares();
                        self.count(&item.votes, &item.classes, &item.scores, counts);
                    }
                    Ok(())
                };
                self.count_on_threads(votes.tasks(runtime), votes, spare, runtime, count)
            }
            Evidence::Prior(prior) => {
                let count = |counts: &mut Counts, block: &mut Block, rows| {
                    split(rows, block_rows(votes.n_classes)).try_for_each(|rows| {
                        self.count_block(votes, prior, rows, kernels, block, counts)
                    })
                };
                self.count_on_threads(votes.tasks(runtime), votes, spare, runtime, count)
            }
            Evidence::VotesAlone(SplitVotes { settled, disputes }) => {
                let count = |counts: &mut Counts, odds: &mut Vec<f64>, disputes: &Disputes| {
                    disputes.count(self, is_first, kernels, odds, counts);
                    Ok(())
                };
                let mut counts =
                    self.count_on_threads(disputes.iter(), votes, spare, runtime, count)?;
                counts.add(settled);
                Ok(counts)
            }
        }
    }

    /// Adds up what `count` finds in each task, for which each thread has some room.
    ///
    /// `spare` keeps the threads' counts between rounds, since fresh memory is slow to fill.
    fn count_on_threads<Task, Room: Default + Send>(
        &self,
        tasks: impl ExactSizeIterator<Item = Task> + Send,
        votes: &VoteRows,
        spare: &mut Vec<Vec<u64>>,
        runtime: &Runtime,
        count: impl Fn(&mut Counts, &mut Room, Task) -> Result<()> + Sync,
    ) -> Result<Counts> {
        let n_counts = self.confusion.n_counts();
        let spare = Mutex::new(spare);
        let blank = || {
            let mut answers = spare
                .lock()
                .ok()
                .and_then(|mut it| it.pop())
                .unwrap_or_default();
            answers.clear();
            answers.resize(n_counts, 0);
            Counts {
                answers,
                classes: vec![0; votes.n_classes],
                slope: 0,
                information: 0,
            }
        };
        // Each thread has its own counts, which together must stay in proportion to the answers.
        let affordable = NonZeroUsize::new(2 + 16 * votes.labels.len() / n_counts);
        let threads = runtime
            .threads
            .or(std::thread::available_parallelism().ok());
        let runtime = Runtime {
            threads: threads.min(affordable),
            ..*runtime
        };
        let states = runtime.run(
            tasks,
            || (blank(), Room::default()),
            |(counts, room), task| count(counts, room, task),
        )?;
        let total = states.into_iter().map(|state| state.0).reduce(|mut a, b| {
            a.add(&b);
            if let Ok(mut spare) = spare.lock() {
                spare.push(b.answers);
            }
            a
        });
        Ok(total.unwrap_or_else(blank))
    }

    #[inline(always)]
    fn count(&self, votes: &[Vote], classes: &[u32], posterior: &[f64], counts: &mut Counts) {
        for vote in votes {
            self.confusion
                .count(vote, classes, posterior, &mut counts.answers);
        }
        for (&class, &probability) in classes.iter().zip(posterior) {
            add(&mut counts.classes[class as usize], probability);
        }
    }

    fn count_block(
        &self,
        votes: &VoteRows,
        prior: &Prior,
        rows: Range<usize>,
        kernels: Kernels,
        block: &mut Block,
        counts: &mut Counts,
    ) -> Result<()> {
        let width = votes.n_classes;
        self.fill_odds(votes, prior, Weighing::Full, rows.clone(), kernels, block)?;
        let (item, tempered) = (&mut block.item, &mut block.stored);
        tempered.clear();
        tempered.extend(block.log_prior.iter().map(|log| self.power * log));
        kernels.exp_all(tempered);
        let priors = block
            .log_prior
            .chunks(width)
            .zip(tempered.chunks_mut(width));
        for ((row, posterior), (logs, tempered)) in
            rows.zip(block.odds.chunks_mut(width)).zip(priors)
        {
            item.read(votes, row)?;
            if item.votes.is_empty() {
                continue;
            }
            normalise(posterior);
            normalise(tempered);
            self.count(&item.votes, &item.classes, posterior, counts);
            let mean = |weights: &[f64]| weights.iter().zip(logs).map(|(w, log)| w * log).sum();
            let (after, before): (f64, f64) = (mean(posterior), mean(tempered));
            let spread = |(weight, log): (&f64, &f64)| weight * (log - before) * (log - before);
            let variance: f64 = tempered.iter().zip(logs).map(spread).sum();
            counts.slope += i128::from(((after - before) * ONE) as i64);
            counts.information += i128::from((variance * ONE) as i64);
        }
        Ok(())
    }

    /// Makes an item's scores the logarithms of its classes' odds.
    #[inline(always)]
    fn score(&self, item: &mut Item) {
        let log_share = |&class: &u32| self.log_shares[class as usize];
        item.scores.clear();
        item.scores.extend(item.classes.iter().map(log_share));
        for vote in &item.votes {
            self.confusion.weigh(vote, &item.classes, &mut item.scores);
        }
    }

    /// Makes an item's scores the posterior among its classes.
    fn among_voted(&self, item: &mut Item) {
        if item.classes.len() == 1 {
            item.scores.clear();
            return item.scores.push(1.0);
        }
        self.score(item);
        let best = largest(&item.scores);
        for score in &mut item.scores {
            *score = libm::exp(*score - best);
        }
        normalise(&mut item.scores);
    }

    /// Fills the block's odds of every class, for some items.
    fn fill_odds(
        &self,
        votes: &VoteRows,
        prior: &Prior,
        weighing: Weighing,
        rows: Range<usize>,
        kernels: Kernels,
        block: &mut Block,
    ) -> Result<()> {
        let (width, item, odds) = (votes.n_classes, &mut block.item, &mut block.odds);
        item.classes.clear();
        item.classes.extend(0..width as u32);
        odds.clear();
        let mut cells = prior
            .values
            .rows(rows.clone(), kernels, &mut block.stored)?;
        if prior.logits {
            odds.extend_from_slice(cells);
            odds.chunks_mut(width).for_each(lower_to_zero);
            kernels.exp_all(odds);
            odds.chunks_mut(width).for_each(normalise);
            cells = odds;
        }
        logarithms(cells, kernels, &mut block.log_prior)
            .map_err(|(cell, problem)| problem.in_cell(rows.start + cell / width, cell % width))?;
        odds.clear();
        let power = self.power;
        odds.extend(block.log_prior.iter().map(|log| on_fine_grid(power * log)));
        kernels.compile(
            #[inline(always)]
            || -> Result<()> {
                for (row, odds) in rows.zip(odds.chunks_mut(width)) {
                    item.read(votes, row)?;
                    weighing.apply(&mut item.votes);
                    for vote in &item.votes {
                        self.confusion.weigh(vote, &item.classes, odds);
                    }
                    lower_to_zero(odds);
                }
                Ok(())
            },
        )?;
        kernels.exp_all(odds);
        Ok(())
    }

    /// Each item's most probable labels among those with a vote, with a count of 1 each.
    pub fn consensus(&self, votes: &VoteRows, runtime: &Runtime) -> Result<VoteCells> {
        check(votes, self.log_shares.len(), None)?;
        votes.rewrite(runtime, |_, cells, item: &mut Item, part| {
            std::mem::swap(cells, &mut item.votes);
            item.list_voted();
            if let [label] = item.classes[..] {
                part.push_label(label);
                return Ok(());
            }
            item.round_weights(votes);
            self.score(item);
            let best = largest(&item.scores);
            let winners = item
                .classes
                .iter()
                .zip(&item.scores)
                .filter(|it| *it.1 == best);
            winners.for_each(|(&label, _)| part.push_label(label));
            Ok(())
        })
    }

    /// How each of the votes' first `n_annotators` annotators fares under the model.
    pub fn agreements(
        &self,
        votes: &VoteRows,
        n_annotators: usize,
        runtime: &Runtime,
    ) -> Result<Vec<Agreement>> {
        check(votes, self.log_shares.len(), None)?;
        let states = runtime.run(
            votes.tasks(runtime),
            || (vec![Comparisons::default(); n_annotators], Item::default()),
            |(comparisons, item), rows| {
                for row in rows {
                    item.read_voted(votes, row)?;
                    self.among_voted(item);
                    item.compare(comparisons);
                }
                Ok(())
            },
        )?;
        let mut totals = vec![Comparisons::default(); n_annotators];
        for (comparisons, _) in states {
            for (total, more) in totals.iter_mut().zip(comparisons) {
                add_all(&mut total.counts, &more.counts);
                total.partners = total.partners.and(more.partners);
            }
        }
        let agreement = |total: Comparisons| {
            let [answers, compared, right] = total.counts.map(|count| count as f64 / ONE);
            match total.partners {
                People::Several => Agreement {
                    answers,
                    compared,
                    right,
                },
                _ => Agreement {
                    answers,
                    ..Agreement::default()
                },
            }
        };
        Ok(totals.into_iter().map(agreement).collect())
    }

    /// The model, for another process of this version.
    pub fn to_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(self).expect("a vector takes any write")
    }

    /// Reads what [`AnnotatorModel::to_bytes`] wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let model = postcard::from_bytes::<Self>(bytes).ok();
        let sound = model.filter(|model| model.confusion.is_sound(model.log_shares.len()));
        sound.ok_or(Problem::Invalid("the annotators' model is damaged").into())
    }
}

fn check(votes: &VoteRows, n_classes: usize, prior: Option<&Prior>) -> Result<()> {
    votes.check()?;
    let shape = (votes.n_rows(), n_classes);
    let paired =
        prior.is_none_or(|prior| (prior.values.n_rows(), prior.values.n_columns()) == shape);
    ensure(
        paired && votes.n_classes == n_classes,
        "the votes and the probabilities differ in rows or classes; they pair by position",
    )
}

/// The answers that each annotator gave, and whether rules gave most of all answers.
fn survey(votes: &VoteRows) -> Result<(Vec<u32>, bool)> {
    #[derive(Clone, Default)]
    struct Habits {
        given: u32,
        n_answers: usize,
        last: i32,
        varies: bool,
    }
    let (mut annotators, mut by_label) = (Vec::new(), vec![0usize; votes.n_classes]);
    for (cell, &label) in votes.labels.iter().enumerate() {
        let annotator = votes.annotators.map_or(0, |each| each[cell]);
        let known = annotator >= 0 && (label as usize) < by_label.len();
        ensure(known, "an answer names an unknown annotator or label")?;
        if annotators.len() <= annotator as usize {
            annotators.resize(annotator as usize + 1, Habits::default());
        }
        let habits = &mut annotators[annotator as usize];
        habits.given |= Confusion::bit(label as u32);
        habits.varies |= habits.n_answers > 0 && habits.last != label;
        (habits.last, habits.n_answers) = (label, habits.n_answers + 1);
        by_label[label as usize] += 1;
    }
    let is_rule = |habits: &&Habits| {
        let rarity = votes.labels.len() as f64 / by_label[habits.last as usize].max(1) as f64;
        !habits.varies && habits.n_answers as f64 * ln(rarity) > RULE_SURPRISE
    };
    let by_rules: usize = annotators
        .iter()
        .filter(is_rule)
        .map(|it| it.n_answers)
        .sum();
    let given = annotators.iter().map(|habits| habits.given);
    Ok((given.collect(), 2 * by_rules > votes.labels.len()))
}

/// Replaces `out` by the logarithms of probabilities, or gives the first cell that is none.
fn logarithms(
    cells: &[f64],
    kernels: Kernels,
    out: &mut Vec<f64>,
) -> std::result::Result<(), (usize, Problem)> {
    let is_sound = |cell: f64| (0.0..=2.0).contains(&cell);
    out.resize(cells.len(), 0.0);
    let all_sound = kernels.compile(
        #[inline(always)]
        || {
            let mut all_sound = true;
            for (log, &cell) in out.iter_mut().zip(cells) {
                *log = ln(cell + LEAST_PRIOR);
                all_sound &= is_sound(cell);
            }
            all_sound
        },
    );
    let unsound = || cells.iter().position(|&cell| !is_sound(cell));
    match (!all_sound).then(unsound).flatten() {
        None => Ok(()),
        Some(at) if cells[at].is_nan() => Err((at, Problem::NotANumber)),
        Some(at) => Err((at, Problem::NotAProbability(cells[at]))),
    }
}

#[inline(always)]
fn largest(scores: &[f64]) -> f64 {
    let larger = |a: f64, &b: &f64| if b > a { b } else { a };
    scores.iter().fold(f64::NEG_INFINITY, larger)
}

/// Shifts logarithms so that the largest is 0.
#[inline(always)]
fn lower_to_zero(logs: &mut [f64]) {
    let best = largest(logs);
    logs.iter_mut().for_each(|log| *log -= best);
}

#[inline(always)]
fn normalise(weights: &mut [f64]) {
    let scale = 1.0 / weights.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    weights.iter_mut().for_each(|weight| *weight *= scale);
}

fn add_all(totals: &mut [u64], counts: &[u64]) {
    for (total, &count) in totals.iter_mut().zip(counts) {
        *total = total.saturating_add(count);
    }
}
