use super::*;
use crate::device::Attributes;
use crate::problem::{Problem, ProblemSize};

const SOURCE: &str = r#"
#pragma kernel tune(other = 1)
__global__ void first() {}
namespace outer { namespace inner {
// #pragma kernel tune(commented = 1)
#pragma kernel tune(threads = 32, 64, 2 * 64) default(64) \
               tune(tile = 1, 2, 3)
#pragma kernel set(span = threads * tile, wide = span > 128 ? true : false) // a remark
#pragma kernel restriction(span <= DEVICE_WARP_SIZE * 8 && !(tile == 3 && threads == 32))
#pragma kernel problem_size(columns, rows) block_size(threads) grid_size(div_ceil(columns, span), rows)
#pragma kernel buffers(out[rows * columns]) tuning_key("scale_" + T, 2)
template <typename T, int tile, bool wide = false>
__global__ void __launch_bounds__(128) scale(int rows, Pair<int, int> unused, int columns, T* __restrict__ out) {}
}}"#;

fn read_scale(source: &str) -> Result<AnnotatedKernel, Invalid> {
    read(source, "scale", &["float".into()])
}

#[test]
fn pragmas_give_the_space_the_launch_and_the_template_arguments() {
    let kernel = read_scale(&SOURCE.replace('\n', "\r\n")).unwrap();
    assert_eq!((kernel.name.as_str(), kernel.key.as_str()), ("outer::inner::scale", "scale_float2"));
    assert_eq!(kernel.problem_size, Some([argument(2), argument(0), 1.into()]));
    assert_eq!(kernel.buffers[0].0, 3);
    let problem = Problem { space: kernel.space, size: ProblemSize::default(), ..Problem::default() };
    let device = Attributes::typical();
    assert_eq!(problem.space.default_config().describe(&problem.space.names()), "threads=64,tile=1");
    assert_eq!(problem.domain(&device).unwrap().count().configurations, 7);
    let value = |expr: &Expr| {
        let mut expr = expr.clone();
        expr.substitute(&|name| argument_position(name).map(|_| Value::Int(1000)));
        expr.evaluate(problem.scope(&device), &[64.into(), 3.into()]).unwrap().to_string()
    };
    assert_eq!(Vec::from_iter(kernel.template_arguments.iter().map(value)), ["float", "3", "true"]);
    assert_eq!(kernel.grid.unwrap().each_ref().map(value), ["6", "1000", "1"]);
}

#[test]
fn a_mistake_is_named_with_its_line() {
    let doubling: String = (0..20).map(|step| format!("set(x{} = x{step} + x{step}) ", step + 1)).collect();
    for (old, new, message) in [
        ("threads * tile", "threads * tiles", "line 8: unknown name `tiles`; did you mean `tile`?"),
        ("block_size(", "blocksize(", "line 10: unknown directive `blocksize`; did you mean `block_size`?"),
        ("1, 2, 3)", "1, 2, rows)", "line 7: a constant is needed here"),
        ("tile == 3", "rows == 3", "line 9: a restriction cannot read the kernel's arguments"),
        ("out[rows * columns]", "out[rows", "line 11: `]` is needed in the place of `)`"),
        (", wide = span > 128 ? true : false", "", "the template parameter `wide` has no value"),
        ("default(64)", "default(48)", "parameter `threads`: its default, 48, is not among"),
        ("set(span", &format!("set(x0 = 1) {doubling} set(span"), "line 8: an expression may have"),
        ("2 * 64", &"(".repeat(100_000), "line 6: an expression may have"),
        (") scale(", ") scaled(", "unknown annotated kernel `scale`"),
    ] {
        let error = read_scale(&SOURCE.replace(old, new)).unwrap_err().0;
        assert!(error.starts_with(message), "{error}");
    }
}
