#include <stdio.h>
#include <stdlib.h>

#define LENGTH 200000
#ifndef chunk
#define chunk 1024
#endif

int main(void) {
    float *x = calloc(LENGTH, sizeof(float)), *y = calloc(LENGTH, sizeof(float));
    const float factor = 2;

#pragma tuner start axpy y(float*:LENGTH) x(float*:LENGTH) factor(float:2)
#pragma omp parallel for schedule(static, chunk)
    for (int i = 0; i < LENGTH; i++) y[i] += factor * x[i];
#pragma tuner stop

    printf("%f\n", y[0]);
}
