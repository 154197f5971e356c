// Stands in front of the real OpenCL loader, and makes its device pass for one of AMD's GPUs.
// OCL_FAKE_BOARD names the board. With OCL_FAKE_EXCLUSIVE it refuses contexts. Each build's options go to OCL_FAKE_LOG.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { DEVICE_TYPE = 0x1000, DEVICE_NAME = 0x102B, DEVICE_UUID = 0x106A, BOARD_NAME_AMD = 0x4038 };
enum { TYPE_GPU = 4, DEVICE_NOT_AVAILABLE = -2, INVALID_VALUE = -30 };

#define REAL(function) ((__typeof__(function) *)dlsym(dlopen(REAL_LOADER, RTLD_NOW), #function))

static int answer(const void *answer, size_t bytes, void *value, size_t *size) {
    if (value) memcpy(value, answer, bytes);
    if (size) *size = bytes;
    return 0;
}

int clGetDeviceInfo(void *device, unsigned what, size_t room, void *value, size_t *size) {
    const char *name = "gfx90a:sramecc+:xnack-", *board = getenv("OCL_FAKE_BOARD") ?: "";
    unsigned long type = TYPE_GPU;
    switch (what) {
    case DEVICE_TYPE: return answer(&type, sizeof type, value, size);
    case DEVICE_NAME: return answer(name, strlen(name) + 1, value, size);
    case BOARD_NAME_AMD: return answer(board, strlen(board) + 1, value, size);
    case DEVICE_UUID: return INVALID_VALUE;
    default: return REAL(clGetDeviceInfo)(device, what, room, value, size);
    }
}

void *clCreateContext(void *properties, unsigned count, void *devices, void *notify, void *data, int *error) {
    if (getenv("OCL_FAKE_EXCLUSIVE")) {
        *error = DEVICE_NOT_AVAILABLE;
        return NULL;
    }
    return REAL(clCreateContext)(properties, count, devices, notify, data, error);
}

int clBuildProgram(void *program, unsigned count, void *devices, const char *options, void *notify, void *data) {
    FILE *log = fopen(getenv("OCL_FAKE_LOG") ?: "/dev/null", "a");
    fprintf(log, "%s\n", options);
    fclose(log);
    return REAL(clBuildProgram)(program, count, devices, options, notify, data);
}
