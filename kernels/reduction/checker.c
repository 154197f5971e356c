#include <math.h>

// Any order of additions is right, so the total may be a few roundings away from the exact one.
int check_total(const float* total, const float* values, int n) {
    double exact = 0;
    for (int i = 0; i < n; i++) exact += values[i];
    return !(fabs(*total - exact) <= 2e-6 * exact);
}
