//! The reductions, with the cases in which Open MPI's differ from Rust's own.

use accelwire_core::ompi::collective::{Element, Op};

fn combined<T: Element>(op: Op, from: &[T], into: &[T], swapped: bool, avx: bool) -> Vec<T> {
    let mut into = into.to_vec();
    op.combine(from, &mut into, swapped, avx);
    into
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
fn floats_have_no_bitwise_reductions() {
    assert!(Op::Max.applies_to::<f32>() && Op::BitOr.applies_to::<u16>());
    assert!(!Op::BitOr.applies_to::<f32>() && !Op::LogicalAnd.applies_to::<f64>());
}
