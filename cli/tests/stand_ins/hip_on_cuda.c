// A stand-in for libamdhip64 and libhiprtc that forwards to CUDA, so that the HIP back end can run on an NVIDIA card.
// It shows nothing about AMD's own runtime. The two interfaces give the same numbers to the errors that tunefleet
// tells apart.
#include <cuda.h>
#include <nvrtc.h>
#include <stdio.h>
#include <string.h>

#include "hip_properties.h"

static int attribute(CUdevice_attribute name) {
    int value = 0;
    cuDeviceGetAttribute(&value, name, 0);
    return value;
}

const char* hipGetErrorString(int status) {
    const char* text = "unknown error";
    cuGetErrorString(status, &text);
    return text ? text : "unknown error";
}

int hipGetDeviceCount(int* count) {
    *count = 1;
    return cuInit(0);
}

// The architecture is the compute capability behind `gfx`, from which hiprtcCompileProgram reads it back.
int hipGetDevicePropertiesR0600(struct Properties* properties, int device) {
    describe(properties, "HIP on CUDA (stand-in)", 32);
    snprintf(properties->gcnArchName, sizeof properties->gcnArchName, "gfx%d%d",
             attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR), attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
    return cuDeviceGetUuid((CUuuid*)properties->uuid, device);
}

int hipSetDevice(int device) {
    CUcontext context;
    return cuInit(0) ?: cuDevicePrimaryCtxRetain(&context, device) ?: cuCtxSetCurrent(context);
}

int hipRuntimeGetVersion(int* version) { return cuDriverGetVersion(version); }
int hipDeviceSynchronize(void) { return cuCtxSynchronize(); }
int hipMemGetInfo(size_t* free, size_t* total) { return cuMemGetInfo(free, total); }
int hipMalloc(CUdeviceptr* address, size_t bytes) { return cuMemAlloc(address, bytes); }
int hipHostMalloc(void** address, size_t bytes, unsigned flags) { return cuMemHostAlloc(address, bytes, flags); }
int hipFree(CUdeviceptr address) { return cuMemFree(address); }
int hipHostFree(void* address) { return cuMemFreeHost(address); }
int hipModuleLoadData(CUmodule* module, const void* image) { return cuModuleLoadData(module, image); }
int hipModuleUnload(CUmodule module) { return cuModuleUnload(module); }
int hipEventCreate(CUevent* event) { return cuEventCreate(event, CU_EVENT_DEFAULT); }
int hipEventRecord(CUevent event, CUstream stream) { return cuEventRecord(event, stream); }
int hipEventQuery(CUevent event) { return cuEventQuery(event); }
int hipEventElapsedTime(float* elapsed, CUevent start, CUevent stop) { return cuEventElapsedTime(elapsed, start, stop); }

int hipMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, int kind, CUstream stream) {
    return cuMemcpyAsync(to, from, bytes, stream);
}

int hipModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
    return cuModuleGetFunction(function, module, name);
}

int hipModuleGetGlobal(CUdeviceptr* address, size_t* bytes, CUmodule module, const char* name) {
    return cuModuleGetGlobal(address, bytes, module, name);
}

int hipModuleLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                          unsigned block_y, unsigned block_z, unsigned shared, CUstream stream, void** arguments, void** extra) {
    return cuLaunchKernel(function, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared, stream, arguments, extra);
}

int hiprtcCreateProgram(nvrtcProgram* program, const char* source, const char* name, int count, const char** headers,
                        const char** names) {
    return nvrtcCreateProgram(program, source, name, count, headers, names);
}

int hiprtcCompileProgram(nvrtcProgram program, int count, const char** options) {
    const char* translated[count];
    char architecture[64];
    for (int i = 0; i < count; i++) {
        int capability;
        translated[i] = options[i];
        if (sscanf(options[i], "--offload-arch=gfx%d", &capability) == 1) {
            snprintf(architecture, sizeof architecture, "-arch=sm_%d", capability);
            translated[i] = architecture;
        }
    }
    return nvrtcCompileProgram(program, count, translated);
}

int hiprtcDestroyProgram(nvrtcProgram* program) { return nvrtcDestroyProgram(program); }
int hiprtcAddNameExpression(nvrtcProgram program, const char* name) { return nvrtcAddNameExpression(program, name); }
int hiprtcGetProgramLogSize(nvrtcProgram program, size_t* bytes) { return nvrtcGetProgramLogSize(program, bytes); }
int hiprtcGetProgramLog(nvrtcProgram program, char* log) { return nvrtcGetProgramLog(program, log); }
int hiprtcGetCodeSize(nvrtcProgram program, size_t* bytes) { return nvrtcGetCUBINSize(program, bytes); }
int hiprtcGetCode(nvrtcProgram program, char* code) { return nvrtcGetCUBIN(program, code); }

int hiprtcGetLoweredName(nvrtcProgram program, const char* name, const char** lowered) {
    return nvrtcGetLoweredName(program, name, lowered);
}
