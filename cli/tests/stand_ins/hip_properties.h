// The fields of ROCm 6's hipDeviceProp_t that tunefleet reads, for the stand-ins.
#include <stddef.h>
#include <stdio.h>

struct Properties {
    char name[256], uuid[16], unread_identity[24];
    size_t sharedMemPerBlock;
    int regsPerBlock, warpSize;
    size_t unread_pitch;
    int maxThreadsPerBlock, maxThreadsDim[3], maxGridSize[3];
    char unread_clock[40];
    int multiProcessorCount;
    char unread_modes[768], gcnArchName[256];
    size_t maxSharedMemoryPerMultiProcessor;
};

static void describe(struct Properties* properties, const char* name, int wave_size) {
    snprintf(properties->name, sizeof properties->name, "%s", name);
    properties->warpSize = wave_size;
    properties->multiProcessorCount = 104;
    properties->sharedMemPerBlock = properties->maxSharedMemoryPerMultiProcessor = 48 << 10;
    properties->maxThreadsPerBlock = 1024;
    for (int axis = 0; axis < 3; axis++) {
        properties->maxThreadsDim[axis] = 1024;
        properties->maxGridSize[axis] = 65535;
    }
}
