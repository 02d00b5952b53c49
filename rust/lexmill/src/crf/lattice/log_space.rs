//! Forward-backward in log space and `f64`: slow, but right for any scores.

use super::Lattice;

pub struct LogSpace {
    pub log_z: f64,
    labels: usize,
    stride: usize,
    /// Each row is shifted so that its exponentials sum to 1, which keeps long sequences precise.
    forward: Vec<f64>,
    backward: Vec<f64>,
}

fn log_sum(terms: impl Iterator<Item = f64> + Clone) -> f64 {
    let largest = terms.clone().fold(f64::MIN, f64::max);
    // A smaller share is lost in the sum, and `exp` is slow where it underflows.
    let share = |term: f64| if term - largest < -40.0 { 0.0 } else { (term - largest).exp() };
    largest + terms.map(share).sum::<f64>().ln()
}

/// Shifts logarithms so that their exponentials sum to 1, unless all are -∞. Returns the shift.
fn normalize(logs: &mut [f64]) -> f64 {
    let total = log_sum(logs.iter().copied());
    logs.iter_mut().for_each(|log| *log -= total.max(f64::MIN));
    total
}

fn sums<'a>(logs: &'a [f64], scores: &'a [f32]) -> impl Iterator<Item = f64> + Clone {
    logs.iter().zip(scores).map(|(log, &score)| log + f64::from(score))
}

impl LogSpace {
    #[cold]
    pub fn new(lattice: &Lattice) -> Self {
        let Lattice { transitions, len, labels, stride, .. } = *lattice;
        let states = |step: usize| &lattice.buffers.states[step * stride..];
        let (mut forward, mut backward) = (vec![0.0; len * labels], vec![0.0; len * labels]);
        let mut log_z = 0.0;
        for step in 0..len {
            let (earlier, row) = forward[..(step + 1) * labels].split_at_mut(step * labels);
            let incoming = transitions.incoming[transitions.before(step)].chunks(stride);
            for ((log, &state), scores) in row.iter_mut().zip(states(step)).zip(incoming) {
                let before = earlier.rchunks(labels).next();
                *log = f64::from(state) + before.map_or(0.0, |logs| log_sum(sums(logs, scores)));
            }
            log_z += normalize(row);
        }
        for step in (1..len).rev() {
            let later: Vec<f64> =
                sums(&backward[step * labels..][..labels], states(step)).collect();
            let outgoing = transitions.scores()[transitions.before(step)].chunks(stride);
            let row = &mut backward[(step - 1) * labels..][..labels];
            row.iter_mut().zip(outgoing).for_each(|(log, out)| *log = log_sum(sums(&later, out)));
            normalize(row);
        }
        Self { log_z, labels, stride, forward, backward }
    }

    pub fn write_marginals(&self, marginals: &mut [f32]) {
        let rows = self.forward.chunks(self.labels).zip(self.backward.chunks(self.labels));
        for ((forward, backward), out) in rows.zip(marginals.chunks_mut(self.stride)) {
            let mut logs: Vec<f64> = forward.iter().zip(backward).map(|(a, b)| a + b).collect();
            normalize(&mut logs);
            out.fill(0.0);
            out.iter_mut().zip(logs).for_each(|(out, log)| *out = log.exp() as f32);
        }
    }

    pub fn add_pairs(&self, lattice: &Lattice, weight: f32, pairs: &mut [f32]) {
        let mut given = Vec::new();
        for step in 1..lattice.len {
            let matrix = &mut pairs[lattice.transitions.before(step)];
            for (to, &marginal) in lattice.marginals(step).iter().enumerate() {
                lattice.conditional(step - 1, Some(to as u32), &mut given);
                for (from, &probability) in given.iter().enumerate() {
                    matrix[from * self.stride + to] += weight * marginal * probability as f32;
                }
            }
        }
    }

    /// Appends exp(forward + `scores`) at a step, up to a factor.
    pub fn weigh(&self, step: usize, scores: &[f32], out: &mut Vec<f64>) {
        out.extend(sums(&self.forward[step * self.labels..][..self.labels], scores));
        normalize(out);
        out.iter_mut().for_each(|log| *log = log.exp());
    }
}
