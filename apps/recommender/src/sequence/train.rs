//! Trains one network by sampled softmax: Adagrad for the vectors, and Adam for the matrix.

use operators::SimdLevel;
use operators::random::Random;

use super::examples::Examples;
use super::state::{FADES, STATE, State};
use super::stretches::Stretches;
use crate::content::Content;
use crate::kernels::{Matrix, Vector, WIDTH, add_scaled, dot, exp, multiply, normalise, transpose};

/// The events of one step.
const BATCH: usize = 256;
/// The items that all targets of a step are compared with.
const DRAWN: usize = 256;
/// More passes over history overfit.
const EPOCHS: f64 = 8.0;
/// The share of a state's values that a step drops.
const DROPOUT: f64 = 0.5;
const VECTOR_RATE: f32 = 0.15;
const MATRIX_RATE: f32 = 0.003;
/// The weight of an item's terms, beside its own vector.
const TERM_WEIGHT: f32 = 2.0;

/// Vectors that Adagrad moves, each at its own rate.
struct Embedding {
    vectors: Vec<Vector>,
    squares: Vec<f32>,
}

impl Embedding {
    fn new(count: usize, spread: f32, random: &mut Random) -> Self {
        let vector = |_| std::array::from_fn(|_| (random.unit() as f32 - 0.5) * spread);
        Self { vectors: (0..count).map(vector).collect(), squares: vec![1.0; count] }
    }

    #[inline(always)]
    fn descend(&mut self, row: u32, gradient: &Vector, square: f32, rate: f32) {
        let squares = &mut self.squares[row as usize];
        *squares += square;
        add_scaled(&mut self.vectors[row as usize], -rate / squares.sqrt(), gradient);
    }
}

/// One network in training.
pub(crate) struct Learner {
    items: Embedding,
    terms: Embedding,
    /// Each item's terms that others have too.
    item_terms: Vec<Box<[u32]>>,
    matrix: Vec<f32>,
    /// Adam's mean gradient and mean square, for each entry of the matrix.
    moments: [Vec<f32>; 2],
    random: Random,
}

/// The buffers of one step. Rows are the batch's events, and then the drawn items.
struct Step {
    items: Vec<u32>,
    continues: Vec<bool>,
    vectors: Vec<Vector>,
    /// What scaled each vector to the length 1.
    factors: Vec<f32>,
    gradients: Vec<Vector>,
    states: Vec<f32>,
    scales: Vec<[f32; FADES.len()]>,
    /// For each value of the states: 0 if it is dropped, or else what makes up for those that are.
    masks: Vec<f32>,
    queries: Vec<Vector>,
    query_gradients: Vec<Vector>,
    scores: Vec<f32>,
    transposed: Vec<f32>,
    matrix_gradient: Vec<f32>,
}

impl Learner {
    pub fn new(items: usize, content: &Content, mut random: Random) -> Self {
        let shared = |item| {
            let terms = content.terms(item).iter().copied();
            terms.filter(|&term| content.items_of(term).len() > 1).collect()
        };
        let mut matrix = vec![0.0; STATE * WIDTH];
        (0..STATE).for_each(|row| matrix[row * WIDTH + row % WIDTH] = 2.0);
        Self {
            items: Embedding::new(items, 0.1, &mut random),
            terms: Embedding::new(content.term_count(), 0.2, &mut random),
            item_terms: (0..items as u32).map(shared).collect(),
            matrix,
            moments: [0.0, 1.0].map(|start| vec![start; STATE * WIDTH]),
            random,
        }
    }

    /// Goes on training, within a `share` of the usual bound.
    pub fn train(&mut self, Stretches { rows, most }: Stretches, likes: &[f32], share: f64) {
        let mut examples = Examples::new(rows, likes, self.random.at(share.to_bits()));
        let steps = ((examples.items.len() as f64 * EPOCHS) as usize).min(most).div_ceil(BATCH);
        let mask =
            |_| if self.random.unit() < DROPOUT { 0.0 } else { 1.0 / (1.0 - DROPOUT as f32) };
        let masks = Vec::from_iter((0..2 * BATCH * STATE).map(mask));
        let mut step = Step::new();
        for done in 0..steps {
            examples.fill(&mut step.items[..BATCH], &mut step.continues);
            step.items[BATCH..].fill_with(|| examples.draw());
            let offset = examples.random.below(BATCH * STATE);
            step.masks.copy_from_slice(&masks[offset..][..BATCH * STATE]);
            let pace = (2.0 - 2.0 * done as f32 / steps as f32).min(1.0);
            SimdLevel::current().vectorise(
                #[inline(always)]
                || {
                    self.embed(&mut step);
                    step.forward(&self.matrix);
                    step.compare();
                    step.backward(&self.matrix);
                    self.descend(&step, pace * VECTOR_RATE, pace * MATRIX_RATE);
                },
            );
        }
    }

    /// The rows of the matrix, and then each item's vector.
    pub fn rows(&self) -> impl Iterator<Item = Vector> {
        let items = (0..self.item_terms.len() as u32).map(|item| self.vector(item).0);
        self.matrix.as_chunks().0.iter().copied().chain(items)
    }

    #[inline(always)]
    fn vector(&self, item: u32) -> (Vector, f32) {
        let (mut vector, terms) =
            (self.items.vectors[item as usize], &self.item_terms[item as usize]);
        let weight = TERM_WEIGHT / (terms.len() as f32).sqrt();
        for &term in terms {
            add_scaled(&mut vector, weight, &self.terms.vectors[term as usize]);
        }
        let factor = normalise(&mut vector);
        (vector, factor)
    }

    #[inline(always)]
    fn embed(&self, step: &mut Step) {
        for (row, &item) in step.items.iter().enumerate() {
            (step.vectors[row], step.factors[row]) = self.vector(item);
        }
    }

    #[inline(always)]
    fn descend(&mut self, step: &Step, rate: f32, matrix_rate: f32) {
        for (row, &item) in step.items.iter().enumerate() {
            // Only the part across the vector changes its direction.
            let (mut gradient, vector) = (step.gradients[row], &step.vectors[row]);
            let along = dot(&gradient, vector);
            add_scaled(&mut gradient, -along, vector);
            gradient.iter_mut().for_each(|value| *value *= step.factors[row].min(100.0));
            let square = dot(&gradient, &gradient);
            self.items.descend(item, &gradient, square, rate);
            for &term in &self.item_terms[item as usize] {
                self.terms.descend(term, &gradient, square, rate);
            }
        }
        let [means, squares] = &mut self.moments;
        let moments = means.iter_mut().zip(squares);
        for ((value, gradient), (mean, square)) in
            self.matrix.iter_mut().zip(&step.matrix_gradient).zip(moments)
        {
            *mean += 0.1 * (gradient - *mean);
            *square += 0.01 * (gradient * gradient - *square);
            *value -= matrix_rate * *mean / (square.sqrt() + 1e-6);
        }
    }
}

impl Step {
    fn new() -> Self {
        let rows = |count| vec![[0.0; WIDTH]; count];
        Self {
            items: vec![0; BATCH + DRAWN],
            continues: vec![false; BATCH],
            vectors: rows(BATCH + DRAWN),
            factors: vec![0.0; BATCH + DRAWN],
            gradients: rows(BATCH + DRAWN),
            states: vec![0.0; BATCH * STATE],
            scales: vec![[0.0; FADES.len()]; BATCH],
            masks: vec![0.0; BATCH * STATE],
            queries: rows(BATCH),
            query_gradients: rows(BATCH),
            scores: vec![0.0; BATCH * DRAWN],
            transposed: vec![0.0; DRAWN.max(STATE) * WIDTH],
            matrix_gradient: vec![0.0; STATE * WIDTH],
        }
    }

    /// From the vectors to each event's scores for the drawn items.
    #[inline(always)]
    fn forward(&mut self, matrix: &[f32]) {
        let mut state = State::EMPTY;
        for (row, values) in self.states.chunks_exact_mut(STATE).enumerate() {
            state.push(&self.vectors[row]);
            state.write(values);
            self.scales[row] = state.scales();
            if !self.continues[row] {
                state = State::EMPTY;
            }
        }
        self.states.iter_mut().zip(&self.masks).for_each(|(value, mask)| *value *= mask);
        multiply(self.queries.as_flattened_mut(), Matrix::new(&self.states, STATE), matrix, WIDTH);
        let drawn = &mut self.transposed[..DRAWN * WIDTH];
        transpose(drawn, self.vectors[BATCH..].as_flattened(), WIDTH);
        multiply(&mut self.scores, Matrix::new(self.queries.as_flattened(), WIDTH), drawn, DRAWN);
    }

    /// From the scores to the gradients of the queries, the targets and the drawn items.
    #[inline(always)]
    fn compare(&mut self) {
        let mut misses = [0.0; BATCH];
        for (row, scores) in self.scores.as_chunks_mut::<DRAWN>().0.iter_mut().enumerate() {
            if !self.continues[row] {
                scores.fill(0.0);
                continue;
            }
            let query = &self.queries[row];
            // No score exceeds the query's length, since the vectors have the length 1.
            let top = dot(query, query).sqrt();
            scores.iter_mut().for_each(|score| *score = exp(*score - top));
            let others = dot(scores, &[1.0; DRAWN]);
            let total = others + exp(dot(query, &self.vectors[row + 1]) - top);
            let inverse = 1.0 / total;
            scores.iter_mut().for_each(|score| *score *= inverse);
            misses[row] = others * inverse;
        }
        let (chances, drawn) = (Matrix::new(&self.scores, DRAWN), &self.vectors[BATCH..]);
        multiply(self.query_gradients.as_flattened_mut(), chances, drawn.as_flattened(), WIDTH);
        let (own, drawn) = self.gradients.split_at_mut(BATCH);
        multiply(
            drawn.as_flattened_mut(),
            chances.transposed(),
            self.queries.as_flattened(),
            WIDTH,
        );
        own.fill([0.0; WIDTH]);
        for row in 0..BATCH - 1 {
            add_scaled(&mut self.query_gradients[row], -misses[row], &self.vectors[row + 1]);
            add_scaled(&mut own[row + 1], -misses[row], &self.queries[row]);
        }
    }

    /// From the queries' gradients to those of the matrix and of the events' vectors.
    #[inline(always)]
    fn backward(&mut self, matrix: &[f32]) {
        let (states, gradients) = (Matrix::new(&self.states, STATE), &self.query_gradients);
        multiply(&mut self.matrix_gradient, states.transposed(), gradients.as_flattened(), WIDTH);
        let transposed = &mut self.transposed[..STATE * WIDTH];
        transpose(transposed, matrix, WIDTH);
        multiply(&mut self.states, Matrix::new(gradients.as_flattened(), WIDTH), transposed, STATE);
        self.states.iter_mut().zip(&self.masks).for_each(|(value, mask)| *value *= mask);
        let mut carried = [[0.0; WIDTH]; FADES.len()];
        for (row, state) in self.states.chunks_exact(STATE).enumerate().rev() {
            for (part, carried) in carried.iter_mut().enumerate() {
                let fade = if self.continues[row] { FADES[part] } else { 0.0 };
                carried.iter_mut().for_each(|value| *value *= fade);
                add_scaled(carried, self.scales[row][part], &state[part * WIDTH..][..WIDTH]);
                add_scaled(&mut self.gradients[row], 1.0, carried);
            }
        }
    }
}
