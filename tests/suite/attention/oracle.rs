//! Makes a case's operands, and checks what attention gives for them.

use fastrand::Rng;
use kernsmith::attention::{Attention, attention};
use kernsmith::{Arg, DType, Device, Op, Tensor, View, catalog};

use crate::support::cpp_device;

/// Batch, head, the query's index and position, and key.
#[derive(Clone, Copy)]
pub struct Cell {
    pub batch: usize,
    pub head: usize,
    pub index: usize,
    pub query: i64,
    pub key: i64,
}

#[derive(Clone, Debug)]
pub struct Case {
    pub dtype: DType,
    pub cached: DType,
    /// Batch, heads, queries and size.
    pub shape: [usize; 4],
    pub key_heads: usize,
    pub keys: usize,
    pub is_causal: bool,
    pub window: Option<usize>,
    pub scale: Option<f32>,
    pub cache_scales: [f32; 2],
    pub lengths: Option<Vec<i32>>,
    pub page_keys: Option<usize>,
    /// Whether heads lie inside positions in memory, as a projection leaves them.
    pub is_interleaved: bool,
}

impl Case {
    pub fn new(shape: [usize; 4], key_heads: usize, keys: usize) -> Case {
        Case {
            dtype: DType::BF16,
            cached: DType::BF16,
            shape,
            key_heads,
            keys,
            is_causal: false,
            window: None,
            scale: None,
            cache_scales: [1.0; 2],
            lengths: None,
            page_keys: None,
            is_interleaved: false,
        }
    }

    pub fn causal(self) -> Case {
        Case { is_causal: true, ..self }
    }

    pub fn check(&self) {
        self.check_with(cpp_device(), None, |score, _| score);
    }

    /// The op and its operands must do what `adjust` does.
    pub fn check_with(
        &self,
        device: &Device,
        score: Option<(Op, Vec<Arg>)>,
        adjust: impl Fn(f64, Cell) -> f64,
    ) {
        let [batch, heads, queries, size] = self.shape;
        let mut rng = Rng::with_seed(self.keys as u64);
        let cache_shape = [batch, self.key_heads, self.keys, size];
        let [q, k, v] = [(self.shape, self.dtype), (cache_shape, self.cached), (cache_shape, self.cached)]
            .map(|(shape, dtype)| random(device, &mut rng, dtype, shape));
        let (table, [stored_k, stored_v]) = self.store(device, &mut rng, [&k, &v]);
        let stored_q = self.upload(device, &q, self.shape, self.dtype);
        let lengths = self.lengths.as_ref().map(|lengths| device.upload(lengths, [batch]).unwrap());
        let mut logsumexp = device.zeros::<f32>([batch, heads, queries]).unwrap();

        let mut call = attention(self.view(&stored_q), self.view(&stored_k), self.view(&stored_v));
        call = call.logsumexp(&mut logsumexp).cache_scales(self.cache_scales[0], self.cache_scales[1]);
        call = if self.is_causal { call.causal() } else { call };
        call = self.window.into_iter().fold(call, Attention::window);
        call = self.scale.into_iter().fold(call, Attention::scale);
        call = lengths.iter().fold(call, Attention::lengths);
        call = table.iter().fold(call, Attention::pages);
        call = score.into_iter().fold(call, |call, (op, operands)| call.score(op, operands));
        let out = values_of(&call.run().unwrap());

        // The weights are rounded, and then the result.
        let tolerance = if self.dtype == DType::BF16 { 2f64.powi(-7) } else { 2f64.powi(-10) };
        for (row, &found_logsumexp) in logsumexp.to_vec().unwrap().iter().enumerate() {
            let (sums, magnitudes, expected) = self.reference(row, [&q, &k, &v], &adjust);
            for (column, &found) in out[row * size..][..size].iter().enumerate() {
                let error = (f64::from(found) - sums[column]).abs();
                assert!(
                    error <= tolerance * magnitudes[column] * 1.1,
                    "{self:?}: [{row}, {column}] is {found}, not {}",
                    sums[column]
                );
            }
            let found = f64::from(found_logsumexp);
            let is_close = found == expected || (found - expected).abs() < 2e-5 * (4.0 + expected.abs());
            assert!(is_close, "{self:?}: the logsumexp of row {row} is {found}, not {expected}");
        }
    }

    fn length(&self, batch: usize) -> usize {
        self.lengths.as_ref().map_or(self.keys, |lengths| lengths[batch] as usize)
    }

    fn sees(&self, query: i64, key: i64) -> bool {
        let is_in_window = self.window.is_none_or(|window| key <= query && query - key < window as i64);
        is_in_window && (!self.is_causal || key <= query)
    }

    /// A row's result, the same of the values' magnitudes, and its logsumexp.
    fn reference(
        &self,
        row: usize,
        [q, k, v]: [&[f32]; 3],
        adjust: impl Fn(f64, Cell) -> f64,
    ) -> (Vec<f64>, Vec<f64>, f64) {
        let [_, heads, queries, size] = self.shape;
        let (batch, head, index) = (row / queries / heads, row / queries % heads, row % queries);
        let query = (self.length(batch) + index) as i64 - queries as i64;
        let start = |key: i64| {
            ((batch * self.key_heads + head / (heads / self.key_heads)) * self.keys + key as usize) * size
        };
        let scale = self.scale.map_or((size as f64).powf(-0.5), f64::from) * f64::from(self.cache_scales[0]);

        let score = |key: i64| {
            let terms = q[row * size..][..size].iter().zip(&k[start(key)..]);
            let product: f64 = terms.map(|(&q, &k)| f64::from(q) * f64::from(k)).sum();
            (key, adjust(scale * product, Cell { batch, head, index, query, key }))
        };
        let seen = (0..self.length(batch) as i64).filter(|&key| self.sees(query, key));
        let scores: Vec<(i64, f64)> =
            seen.map(score).filter(|(_, score)| *score > f64::NEG_INFINITY).collect();
        let top = scores.iter().fold(f64::NEG_INFINITY, |top, (_, score)| top.max(*score));
        let total: f64 = scores.iter().map(|(_, score)| (score - top).exp()).sum();
        let (mut sums, mut magnitudes) = (vec![0.0; size], vec![0.0; size]);
        for (key, score) in scores {
            let weight = (score - top).exp() / total * f64::from(self.cache_scales[1]);
            for (column, &value) in v[start(key)..][..size].iter().enumerate() {
                sums[column] += weight * f64::from(value);
                magnitudes[column] += weight * f64::from(value.abs().max(0.01));
            }
        }
        (sums, magnitudes, top + total.ln())
    }

    /// The table and the caches. They have NaN and bad pages wherever a sequence has ended or a window has left.
    fn store(
        &self,
        device: &Device,
        rng: &mut Rng,
        caches: [&[f32]; 2],
    ) -> (Option<Tensor<i32>>, [Tensor; 2]) {
        let [batch, _, queries, size] = self.shape;
        let item_keys = self.page_keys.unwrap_or(self.keys);
        let entries = self.page_keys.map_or(1, |keys| self.keys / keys);
        let mut items: Vec<usize> = (0..batch * entries).collect();
        if self.page_keys.is_some() {
            rng.shuffle(&mut items);
        }
        let mut table = vec![-1; items.len()];
        let mut stored = caches.map(|cache| vec![f32::NAN; cache.len()]);
        for row in 0..batch * self.key_heads * self.keys {
            let (sequence, head, key) =
                (row / self.keys / self.key_heads, row / self.keys % self.key_heads, row % self.keys);
            let length = self.length(sequence);
            let is_left =
                self.lengths.is_some() && self.window.is_some_and(|window| key + window + queries <= length);
            if key < length && !is_left {
                let entry = sequence * entries + key / item_keys;
                table[entry] = items[entry] as i32;
                let place = (items[entry] * self.key_heads + head) * item_keys + key % item_keys;
                for (to, from) in stored.iter_mut().zip(caches) {
                    to[place * size..][..size].copy_from_slice(&from[row * size..][..size]);
                }
            }
        }
        let shape = [items.len(), self.key_heads, item_keys, size];
        let table = self.page_keys.map(|_| device.upload(&table, [batch, entries]).unwrap());
        (table, stored.map(|cache| self.upload(device, &cache, shape, self.cached)))
    }

    fn upload(&self, device: &Device, elements: &[f32], shape: [usize; 4], dtype: DType) -> Tensor {
        cast(self.view(&device.upload(elements, shape).unwrap().into_dyn()), dtype)
    }

    fn view<'a>(&self, tensor: &'a Tensor) -> View<'a> {
        tensor.view().permute(if self.is_interleaved { [0, 2, 1, 3] } else { [0, 1, 2, 3] }).unwrap()
    }
}

pub fn cast(view: View, dtype: DType) -> Tensor {
    let cast = catalog::cast::op().with_types([view.dtype(), dtype]).unwrap();
    cast.call([view.into()]).unwrap().remove(0)
}

pub fn values_of(tensor: &Tensor) -> Vec<f32> {
    cast(tensor.view(), DType::F32).typed().unwrap().to_vec().unwrap()
}

/// Numbers that `dtype` holds exactly.
fn random(device: &Device, rng: &mut Rng, dtype: DType, shape: [usize; 4]) -> Vec<f32> {
    let elements: Vec<f32> = (0..shape.iter().product()).map(|_| 4.0 * rng.f32() - 2.0).collect();
    values_of(&cast(device.upload(&elements, shape).unwrap().into_dyn().view(), dtype))
}
