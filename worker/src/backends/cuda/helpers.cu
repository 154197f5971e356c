// The kernels with which the executor times, restores and checks. Every array starts on a
// 16-byte boundary. A finding is the lowest offending index, kept with atomicMin.

typedef unsigned long long u64;

#define FOR_EACH(i, count) \
    for (u64 i = blockIdx.x * (u64)blockDim.x + threadIdx.x; i < (count); i += gridDim.x * (u64)blockDim.x)

// The codes of `element_code` in helpers.rs.
enum Kind { UNSIGNED, SIGNED, HALF, BFLOAT, FLOAT, DOUBLE, E4M3, E5M2 };

__device__ u64 nanoseconds() {
    u64 now;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
    return now;
}

// Holds the stream until the host has queued what follows. It gives up after 20 ms, in case
// the host's next call waits for the device.
extern "C" __global__ void hold(const volatile unsigned* gate, unsigned ticket) {
    const u64 start = nanoseconds();
    while (*gate != ticket && nanoseconds() - start < 20000000) {}
}

extern "C" __global__ void spin(long long cycles) {
    for (const long long start = clock64(); clock64() - start < cycles;) {}
}

// Pushes everything else out of the L2 cache.
extern "C" __global__ void read_through(const ulonglong2* data, u64 bytes) {
    u64 x, y;
    FOR_EACH(i, bytes / 16) asm volatile("ld.volatile.global.v2.u64 {%0, %1}, [%2];" : "=l"(x), "=l"(y) : "l"(data + i));
}

// With `keep` all ones it changes nothing, yet moves the same data through the caches.
// Streaming loads make the source the first thing that the L2 cache drops.
// An array's two guards lie right before and right after its bytes. With no `guard_bytes` they are left alone.
extern "C" __global__ void restore(ulonglong2* to, const ulonglong2* from, u64 bytes, u64 keep, u64 guard_bytes,
                                   unsigned pattern) {
    unsigned char* data = (unsigned char*)to;
    FOR_EACH(i, guard_bytes) (data - guard_bytes)[i] = (data + bytes)[i] = pattern;
    FOR_EACH(i, bytes / 16) {
        const ulonglong2 fresh = __ldcs(from + i), used = to[i];
        to[i] = {(used.x & keep) | (fresh.x & ~keep), (used.y & keep) | (fresh.y & ~keep)};
    }
    if (!keep) FOR_EACH(i, bytes % 16) data[bytes - 1 - i] = ((const unsigned char*)from)[bytes - 1 - i];
}

__device__ void check_guards(const unsigned char* data, u64 bytes, u64 guard_bytes, unsigned pattern, u64* findings) {
    FOR_EACH(i, guard_bytes) {
        if ((data - guard_bytes)[i] != pattern) atomicMin(findings, i);
        if ((data + bytes)[i] != pattern) atomicMin(findings + 1, i);
    }
}

// All threads of a warp must call it together.
__device__ void add_checksum(const ulonglong2* data, u64 bytes, u64* total) {
    u64 sum = 0;
    FOR_EACH(i, bytes / 16) {
        const ulonglong2 words = __ldcs(data + i);
        sum += (words.x ^ words.x >> 32) * (4 * i + 1) + (words.y ^ words.y >> 32) * (4 * i + 3);
    }
    FOR_EACH(i, bytes % 16) sum += (u64)((const unsigned char*)data)[bytes - 1 - i] << 3 * i;
    for (int lanes = 16; lanes > 0; lanes /= 2) sum += __shfl_down_sync(~0u, sum, lanes);
    if (threadIdx.x % 32 == 0 && sum != 0) atomicAdd(total, sum);
}

__device__ u64 element(const void* data, u64 i, unsigned width) {
    return width == 1 ? ((const unsigned char*)data)[i]
         : width == 2 ? ((const unsigned short*)data)[i]
         : width == 4 ? ((const unsigned*)data)[i]
                      : ((const u64*)data)[i];
}

__device__ double as_float(u64 bits, unsigned kind) {
    if (kind == DOUBLE) return __longlong_as_double(bits);
    if (kind == FLOAT || kind == BFLOAT) return __uint_as_float(kind == BFLOAT ? bits << 16 : bits);
    // E5M2 is the upper byte of a half. E4M3 is a half with one bit of exponent less, and so 256 times smaller.
    if (kind == E5M2) bits <<= 8;
    if (kind == E4M3) bits = (bits & 0x7f) == 0x7f ? 0x7e00 : (bits & 0x80) << 8 | (bits & 0x7f) << 7;
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"((unsigned short)bits));
    return kind == E4M3 ? 256 * value : value;
}

// A negative atol asks for equal bits. Otherwise NaN matches only NaN, and an infinity only itself.
__device__ bool is_close(u64 found, u64 expected, unsigned kind, unsigned width, double atol, double rtol) {
    if (found == expected) return true;
    if (atol < 0) return false;
    if (kind == UNSIGNED) return (found > expected ? found - expected : expected - found) <= atol + rtol * expected;
    if (kind == SIGNED) {
        const int unused = 64 - 8 * width;
        const long long f = (long long)(found << unused) >> unused, e = (long long)(expected << unused) >> unused;
        return (f > e ? (u64)f - e : (u64)e - f) <= atol + rtol * fabs((double)e);
    }
    const double f = as_float(found, kind), e = as_float(expected, kind);
    if (isnan(f) || isnan(e)) return isnan(f) && isnan(e);
    return !isinf(f) && !isinf(e) && fabs(f - e) <= atol + rtol * fabs(e);
}

__device__ void compare(const uint4* found, const uint4* expected, u64 bytes, unsigned kind, unsigned width, double atol,
                        double rtol, u64* finding) {
    FOR_EACH(chunk, (bytes + 15) / 16) {
        if (chunk < bytes / 16) {
            const uint4 f = found[chunk], e = __ldcs(expected + chunk);
            if (f.x == e.x && f.y == e.y && f.z == e.z && f.w == e.w) continue;
        }
        for (u64 i = chunk * (16 / width); i < (chunk + 1) * (16 / width) && i * width < bytes; i++) {
            if (is_close(element(found, i, width), element(expected, i, width), kind, width, atol, rtol)) continue;
            atomicMin(finding, i);
            return;
        }
    }
}

// All checks of one array, in one kernel since a launch costs more than checking a small array. `reference` may be null,
// and so may `expected`, which is what the array is compared with. The findings are the first wrong element, and the first
// changed byte in each guard.
extern "C" __global__ void inspect(const void* live, u64 bytes, const ulonglong2* initial, const ulonglong2* reference,
                                   u64* checksum, u64 guard_bytes, unsigned pattern, const uint4* expected, unsigned kind,
                                   unsigned width, double atol, double rtol, u64* findings) {
    add_checksum(initial, bytes, checksum);
    if (reference) add_checksum(reference, bytes, checksum);
    check_guards((const unsigned char*)live, bytes, guard_bytes, pattern, findings + 1);
    if (expected) compare((const uint4*)live, expected, bytes, kind, width, atol, rtol, findings);
}
