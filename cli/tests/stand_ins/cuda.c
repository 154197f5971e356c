// A stand-in for libcuda that lists one GPU, as NVIDIA documents it, and runs nothing.
// CUDA_FAKE_NAME, CUDA_FAKE_CAPABILITY, CUDA_FAKE_VERSION and CUDA_FAKE_MODE describe the GPU and its driver.
// With STUB defined, it is the toolkit's stub.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { STUB_LIBRARY = 34, NO_CONTEXT = 46 };
enum { COMPUTE_MODE = 20, CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76 };

static int setting(const char *name, int otherwise) {
    const char *value = getenv(name);
    return value ? atoi(value) : otherwise;
}

int cuInit(unsigned flags) {
#ifdef STUB
    return STUB_LIBRARY;
#else
    return 0;
#endif
}

int cuDriverGetVersion(int *version) {
    *version = setting("CUDA_FAKE_VERSION", 13000);
    return 0;
}

int cuDeviceGetCount(int *count) {
    *count = 1;
    return 0;
}

int cuDeviceGet(int *device, int ordinal) {
    *device = ordinal;
    return 0;
}

int cuDeviceGetName(char *name, int length, int device) {
    snprintf(name, length, "%s", getenv("CUDA_FAKE_NAME") ?: "Fake GPU");
    return 0;
}

int cuDeviceGetUuid_v2(char *uuid, int device) {
    memset(uuid, 0x11, 16);
    return 0;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    int capability = setting("CUDA_FAKE_CAPABILITY", 80);
    switch (attribute) {
    case COMPUTE_MODE: *value = setting("CUDA_FAKE_MODE", 0); break;
    case CAPABILITY_MAJOR: *value = capability / 10; break;
    case CAPABILITY_MINOR: *value = capability % 10; break;
    default: *value = 1024;
    }
    return 0;
}

// cuda_launches.c replaces this one.
__attribute__((weak)) int cuDevicePrimaryCtxRetain(void **context, int device) {
    return NO_CONTEXT;
}

int cuGetErrorString(int error, const char **text) {
    *text = "the stand-in runs nothing";
    return 0;
}
