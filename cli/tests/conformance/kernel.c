#define HANG while (*(volatile float*)step > 0)

void accumulate(float* total, float* step, int n, float one) {
    for (int i = 0; i < n; i++) {
#include "element.h"
    }
}
