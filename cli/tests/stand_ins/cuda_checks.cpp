// Adds to cuda_launches.c the CUDA back end's own kernels that restore and check arrays, run on the processor.
// The user's kernel is always `add_one(float* out, float* in, int n, int fault)`, which is simulated here.
#include <cmath>
#include <cstring>

using std::isinf;
using std::isnan;

// Each kernel runs as a few blocks of one thread, one after the other.
struct Index {
    unsigned x;
};
static Index blockIdx;
static const Index threadIdx{0}, blockDim{1}, gridDim{3};

struct ulonglong2 {
    unsigned long long x, y;
};
struct uint4 {
    unsigned x, y, z, w;
};

template <typename To, typename From> To same_bits(From from) {
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

#define __global__
#define __device__
#define __ldcs(address) (*(address))
#define __shfl_down_sync(mask, value, lanes) 0
#define __longlong_as_double(bits) same_bits<double>(bits)
#define __uint_as_float(bits) same_bits<float>((unsigned)(bits))
#define atomicAdd(address, value) (*(address) += (value))
#define atomicMin(address, value) (*(address) = (value) < *(address) ? (value) : *(address))
#define clock64() 0

// Inline PTX is left out, with or without `volatile`. Only timing and the 8-bit and 16-bit floats need it.
static int left_out;
#define left_out(...)
#define asm left_out
#define volatile(...)
#include "../../../worker/src/backends/cuda/helpers.cu"
#undef volatile

// Converts to whatever type a kernel's parameter has, by reading as many bytes as the driver would.
struct Argument {
    void* bytes;
    template <typename Type> operator Type() const { return *(Type*)bytes; }
};

enum Fault { NONE, WRONG_TAIL, WRITES_BEFORE, WRITES_AFTER, SPOILS_INPUT, IDLE, WITHIN_TOLERANCE };

static void add_one(float* out, float* in, int n, int fault) {
    for (int i = 0; i < n && fault != IDLE; i++) out[i] += in[i] + 1;
    if (fault == WRONG_TAIL) out[n - 1] = 0;
    if (fault == WRITES_BEFORE) out[-2] = 0;
    if (fault == WRITES_AFTER) out[n + 1] = 0;
    if (fault == SPOILS_INPUT) in[5] = -1;
    if (fault == WITHIN_TOLERANCE) out[7] *= 1.00001f;
}

extern "C" void fake_run(const char* function, const Argument* given) {
    if (strstr(function, "add_one")) add_one(given[0], given[1], given[2], given[3]);
    for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++) {
        if (strcmp(function, "restore") == 0) restore(given[0], given[1], given[2], given[3], given[4], given[5]);
        if (strcmp(function, "inspect") == 0)
            inspect(given[0], given[1], given[2], given[3], given[4], given[5], given[6], given[7], given[8], given[9],
                    given[10], given[11], given[12]);
    }
}
