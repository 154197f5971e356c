/* Wisdom and selectors, written by `tunefleet wisdom export`. It needs only the C library, and is C99 and C++11.
 *
 *     const tunefleet_kernel *kernel = tunefleet_find("gemm");
 *     const tunefleet_value *config = tunefleet_choose(kernel, "NVIDIA H100 80GB HBM3", m, n, k);
 *
 * `config` has a value for each of `kernel->parameters`. It is NULL if the kernel's default should run.
 * Included after kernel_launcher.h, this file also defines `tunefleet::WisdomSettings`.
 */
#ifndef TUNEFLEET_WISDOM_H
#define TUNEFLEET_WISDOM_H

#include <limits.h>
#include <stddef.h>
#include <string.h>

typedef enum { TUNEFLEET_BOOL, TUNEFLEET_INTEGER, TUNEFLEET_REAL, TUNEFLEET_TEXT } tunefleet_kind;

/* A bool is 0 or 1 in `integer`. Every kind has its `text`. */
typedef struct {
    tunefleet_kind kind;
    long long integer;
    double real;
    const char *text;
} tunefleet_value;

typedef struct {
    long long size[3];
    double time;
    const tunefleet_value *config;
} tunefleet_record;

/* Gives NULL if none of its configurations is valid at this size. */
typedef const tunefleet_value *(*tunefleet_rule)(const long long size[3]);

/* Its records are sorted by size. It may have no rule. */
typedef struct {
    const char *name;
    size_t record_count;
    const tunefleet_record *records;
    tunefleet_rule rule;
} tunefleet_device;

typedef struct {
    const char *key;
    size_t parameter_count;
    const char *const *parameters;
    size_t device_count;
    const tunefleet_device *devices;
    tunefleet_rule rule_for_other_devices;
} tunefleet_kernel;

/* Arithmetic for the conditions of the rules. Each sets `*bad` on an overflow or a division by zero. */
static inline long long tunefleet_fail(int *bad) {
    *bad = 1;
    return 0;
}
static inline long long tunefleet_min(long long a, long long b) { return a < b ? a : b; }
static inline long long tunefleet_max(long long a, long long b) { return a > b ? a : b; }
static inline long long tunefleet_add(long long a, long long b, int *bad) {
    return (b > 0 ? a > LLONG_MAX - b : a < LLONG_MIN - b) ? tunefleet_fail(bad) : a + b;
}
static inline long long tunefleet_subtract(long long a, long long b, int *bad) {
    return (b < 0 ? a > LLONG_MAX + b : a < LLONG_MIN + b) ? tunefleet_fail(bad) : a - b;
}
static inline long long tunefleet_multiply(long long a, long long b, int *bad) {
    const double product = (double)a * (double)b;
    return product > 9.2e18 || product < -9.2e18 ? tunefleet_fail(bad) : a * b;
}
static inline long long tunefleet_divide(long long a, long long b, int *bad) {
    return b == 0 || (a == LLONG_MIN && b == -1) ? tunefleet_fail(bad) : a / b;
}
static inline long long tunefleet_remainder(long long a, long long b, int *bad) {
    return b == 0 || (a == LLONG_MIN && b == -1) ? tunefleet_fail(bad) : a % b;
}
static inline long long tunefleet_modulo(long long a, long long b, int *bad) {
    const long long rest = tunefleet_remainder(a, b, bad);
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
}
static inline long long tunefleet_floor_divide(long long a, long long b, int *bad) {
    const long long rest = tunefleet_remainder(a, b, bad);
    return tunefleet_divide(a, b, bad) - (rest != 0 && (rest < 0) != (b < 0));
}
