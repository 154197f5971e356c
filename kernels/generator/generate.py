"""Prints a kernel that evaluates the sum of x^k / (k + 1): generate.py LANGUAGE SCHEME DEGREE."""

import sys

HEADS = {
    "cuda": """__global__ void polynomial(float* y, const float* xs, int n) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;""",
    "opencl": """__kernel void polynomial(__global float* y, __global const float* xs, int n) {
    const int i = get_global_id(0);""",
}


def powers(terms: list[str], x: str) -> str:
    return " + ".join(f"{term} * pow({x}, {k}.0f)" for k, term in enumerate(terms))


def horner(terms: list[str], x: str) -> str:
    return terms[0] if len(terms) == 1 else f"({terms[0]} + {x} * {horner(terms[1:], x)})"


def estrin(terms: list[str], x: str) -> str:
    pairs = [horner(terms[k : k + 2], x) for k in range(0, len(terms), 2)]
    return pairs[0] if len(pairs) == 1 else estrin(pairs, f"({x} * {x})")


def main(language: str, scheme: str, degree: str) -> None:
    write = {"powers": powers, "horner": horner, "estrin": estrin}[scheme]
    value = write([f"{1 / (k + 1)}f" for k in range(int(degree) + 1)], "x")
    print(HEADS[language])
    print(f"    if (i >= n) return;\n    const float x = xs[i];\n    y[i] = {value};\n}}")


if __name__ == "__main__":
    main(*sys.argv[1:])
