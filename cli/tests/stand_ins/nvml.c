// A stand-in for the NVML of a driver before 510, which counts processes only through the _v2 function.
// With CUDA_FAKE_MIG it knows only a MIG instance, whose card is too hot. CUDA_FAKE_PROCESSES are on the card.
#include <stdlib.h>
#include <string.h>

enum { NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, THERMAL_SLOWDOWN = 0x40 };
static char card, instance;

int nvmlInit_v2(void) { return 0; }
int nvmlInitWithFlags(unsigned flags) { return 0; }
int nvmlShutdown(void) { return 0; }

int nvmlDeviceGetHandleByUUID(const char *uuid, void **device) {
    int is_mig = getenv("CUDA_FAKE_MIG") != NULL;
    *device = is_mig ? &instance : &card;
    return strncmp(uuid, is_mig ? "MIG-" : "GPU-", 4) ? NOT_FOUND : 0;
}

int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(void *device, void **parent) {
    *parent = &card;
    return device == &instance ? 0 : NOT_SUPPORTED;
}

int nvmlDeviceGetCurrentClocksThrottleReasons(void *device, unsigned long long *reasons) {
    *reasons = getenv("CUDA_FAKE_MIG") ? THERMAL_SLOWDOWN : 0;
    return device == &card ? 0 : NOT_SUPPORTED;
}

int nvmlDeviceGetComputeRunningProcesses_v2(void *device, unsigned *count, void *processes) {
    *count = atoi(getenv("CUDA_FAKE_PROCESSES") ?: "0");
    return *count ? INSUFFICIENT_SIZE : 0;
}
