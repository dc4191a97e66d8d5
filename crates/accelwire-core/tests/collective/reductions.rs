//! The reductions, with the cases in which Open MPI's differ from Rust's own.

use accelwire_core::ompi::collective::{Complex, Element, Located, Op};

fn combined<T: Element>(op: Op, from: &[T], into: &[T], swapped: bool, avx: bool) -> Vec<T> {
    let [from, mut into] = [from, into].map(|values| {
        let mut bytes = vec![0; values.len() * T::SIZE];
        values.iter().zip(bytes.chunks_mut(T::SIZE)).for_each(|(value, place)| value.pack(place));
        bytes
    });
    op.combiner::<T>(avx).unwrap().combine(&from, &mut into, swapped);
    into.chunks(T::SIZE).map(|bytes| T::unpack(bytes).unwrap()).collect()
}

#[test]
fn each_reduction_of_integers() {
    for (op, expected) in [
        (Op::Sum, [18, 5, 0, i32::MIN + 1]),
        (Op::Product, [72, 0, 0, -2]),
        (Op::Min, [6, 0, 0, 2]),
        (Op::Max, [12, 5, 0, i32::MAX]),
        (Op::BitAnd, [4, 0, 0, 2]),
        (Op::BitOr, [14, 5, 0, i32::MAX]),
        (Op::BitXor, [10, 5, 0, i32::MAX - 2]),
        (Op::LogicalAnd, [1, 0, 0, 1]),
        (Op::LogicalOr, [1, 1, 0, 1]),
        (Op::LogicalXor, [0, 1, 0, 0]),
    ] {
        for avx in [false, true] {
            assert_eq!(combined(op, &[12, 0, 0, i32::MAX], &[6, 5, 0, 2], false, avx), expected);
        }
    }
}

#[test]
fn avx_saturates_small_integers_only_in_whole_registers() {
    assert_eq!(combined(Op::Sum, &[200_u8; 18], &[100; 18], false, false), [44; 18]);
    let sums = combined(Op::Sum, &[200_u8; 18], &[100; 18], false, true);
    assert_eq!((&sums[..16], &sums[16..]), (&[255; 16][..], &[44; 2][..]));
}

#[test]
fn the_order_of_operands_decides_a_maximum_with_a_nan() {
    let keeps_nan = |swapped, avx| -> Vec<bool> {
        let maxima = combined(Op::Max, &[f64::NAN; 3], &[1.0; 3], swapped, avx);
        maxima.into_iter().map(f64::is_nan).collect()
    };
    assert_eq!(keeps_nan(false, false), [true; 3]);
    assert_eq!(keeps_nan(true, false), [false; 3]);
    assert_eq!(keeps_nan(false, true), [false, false, true]);
}

#[test]
fn a_reduction_takes_only_its_own_types() {
    fn takes<T: Element>(op: Op) -> bool {
        op.combiner::<T>(false).is_some()
    }
    assert!(takes::<f32>(Op::Max) && takes::<usize>(Op::BitOr) && takes::<bool>(Op::LogicalOr));
    assert!(!takes::<f32>(Op::BitOr) && !takes::<f64>(Op::LogicalAnd) && !takes::<bool>(Op::Sum));
    assert!(!takes::<i32>(Op::MinLoc) && !takes::<Located<f64>>(Op::Min));
    let own = Op::commutative(&|a: u16, b| a ^ b);
    assert!(takes::<u16>(own) && !takes::<i16>(own));
}

#[test]
fn a_tie_of_located_values_goes_to_the_lower_index() {
    let [from, into] = [[(1.0, 5), (2.0, 5), (3.0, 5)], [(2.0, 4); 3]]
        .map(|pairs| pairs.map(|(value, index)| Located::<f64> { value, index }));
    let indexes = |op| combined(op, &from, &into, false, true).into_iter().map(|pair| pair.index);
    assert!(indexes(Op::MinLoc).eq([5, 4, 4]) && indexes(Op::MaxLoc).eq([4, 4, 5]));
    assert_eq!(Located::<f64>::SIZE, 12);
}

#[test]
fn complex_numbers_add_and_bools_combine() {
    let sums = combined(Op::Sum, &[Complex::new(1.0, 2.0)], &[Complex::new(0.5, 4.0)], false, true);
    assert_eq!(sums, [Complex::new(1.5_f64, 6.0)]);
    assert_eq!(combined(Op::LogicalXor, &[true; 2], &[true, false], false, true), [false, true]);
}

#[test]
fn the_users_function_gets_the_left_operand_first() {
    let append = Op::in_rank_order(&|a: u32, b| a * 10 + b);
    assert_eq!(
        [false, true].map(|swapped| combined(append, &[1_u32], &[2], swapped, true)),
        [[12], [21]]
    );
}
