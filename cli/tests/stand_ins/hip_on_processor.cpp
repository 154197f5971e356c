// A stand-in for libamdhip64 and libhiprtc that runs kernels on the processor, one thread after the other. It serves
// kernels without barriers, and shows nothing about AMD's own runtime. A code object is a shared library here.
#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <iterator>
#include <string>
#include <thread>
#include <vector>

#include "hip_properties.h"

namespace {

constexpr int NOT_FOUND = 500, NOT_READY = 600, NO_DEVICE = 100, COMPILATION_FAILED = 6;

const char* PRELUDE = R"(
    #include <utility>
    #define __global__
    #define __device__
    #define __constant__
    struct Sides { unsigned x, y, z; };
    static Sides gridDim, blockDim, blockIdx, threadIdx;
    template <class... Taken, std::size_t... at>
    void call_with(void (*kernel)(Taken...), void** arguments, std::index_sequence<at...>) { kernel(*(Taken*)arguments[at]...); }
    template <class... Taken>
    void run_grid(void (*kernel)(Taken...), const unsigned* sides, void** arguments) {
        gridDim = {sides[0], sides[1], sides[2]};
        blockDim = {sides[3], sides[4], sides[5]};
        auto place = [](unsigned number, Sides of) { return Sides{number % of.x, number / of.x % of.y, number / of.x / of.y}; };
        for (unsigned block = 0; block < gridDim.x * gridDim.y * gridDim.z; block++)
            for (unsigned thread = 0; thread < blockDim.x * blockDim.y * blockDim.z; thread++) {
                blockIdx = place(block, gridDim);
                threadIdx = place(thread, blockDim);
                call_with(kernel, arguments, std::index_sequence_for<Taken...>());
            }
    }
)";

// It runs a grid if it gets its sides, and returns how many arguments the kernel takes.
using Launcher = int (*)(const unsigned* sides, void** arguments);
using Clock = std::chrono::steady_clock;

struct Program {
    std::string source, log, code;
    std::vector<std::string> names, lowered;
};

std::string read(const std::string& path) {
    std::ifstream file(path);
    return {std::istreambuf_iterator<char>(file), {}};
}

// A file in memory, which programs that this one starts can open too.
std::string new_file(const std::string& contents) {
    const int file = memfd_create("hip", 0);
    const std::string path = "/proc/" + std::to_string(getpid()) + "/fd/" + std::to_string(file);
    std::ofstream(path) << contents;
    return path;
}

// The stream is a chain of threads, each of which waits for the one before it.
std::thread* last_work = nullptr;
std::atomic<int> unfinished = 0;

template <class Work>
int queue(Work work) {
    unfinished++;
    last_work = new std::thread([work, earlier = last_work] {
        if (earlier) earlier->join();
        delete earlier;
        work();
        unfinished--;
    });
    return 0;
}

}  // namespace

extern "C" {

const char* hipGetErrorString(int) { return "an error of the stand-in"; }
int hipRuntimeGetVersion(int* version) {
    *version = 1;
    return 0;
}

int hipSetDevice(int) { return 0; }
int hipMemGetInfo(size_t* free, size_t* total) {
    *free = *total = 1 << 30;
    return 0;
}

int hipMalloc(void** address, size_t bytes) {
    *address = aligned_alloc(256, (bytes + 255) / 256 * 256);
    return 0;
}

int hipHostMalloc(void** address, size_t bytes, unsigned) { return hipMalloc(address, bytes); }
int hipFree(void* address) {
    free(address);
    return 0;
}

int hipHostFree(void* address) {
    free(address);
    return 0;
}

int hipModuleUnload(void* module) { return dlclose(module); }
int hipEventCreate(Clock::time_point** event) {
    *event = new Clock::time_point;
    return 0;
}

int hipEventRecord(Clock::time_point* event, void*) { return queue([=] { *event = Clock::now(); }); }
int hipEventQuery(void*) { return unfinished ? NOT_READY : 0; }

int hipGetDeviceCount(int* count) {
    const char* visible = getenv("ROCR_VISIBLE_DEVICES");
    *count = !visible || visible == std::string("0");
    return *count ? 0 : NO_DEVICE;
}

int hipGetDevicePropertiesR0600(Properties* properties, int) {
    describe(properties, "HIP on the processor (stand-in)", 64);
    strcpy(properties->gcnArchName, "gfx90a:sramecc+:xnack-");
    return 0;
}

int hipDeviceSynchronize() {
    if (last_work) last_work->join();
    delete last_work;
    last_work = nullptr;
    return 0;
}

int hipMemcpyAsync(void* to, const void* from, size_t bytes, int, void*) { return queue([=] { memcpy(to, from, bytes); }); }

int hipEventElapsedTime(float* elapsed, Clock::time_point* start, Clock::time_point* stop) {
    *elapsed = std::chrono::duration<float, std::milli>(*stop - *start).count();
    return 0;
}

int hipModuleLoadData(void** module, const char* image) {
    const auto* header = (const Elf64_Ehdr*)image;
    const std::string path = new_file({image, header->e_shoff + header->e_shnum * header->e_shentsize});
    *module = dlopen(path.c_str(), RTLD_NOW);
    return *module ? 0 : NOT_FOUND;
}

int hipModuleGetFunction(void** function, void* module, const char* name) {
    *function = dlsym(module, "launch");
    return dlsym(module, name) ? 0 : NOT_FOUND;
}

int hipModuleGetGlobal(void** address, size_t* bytes, void* module, const char* name) {
    Dl_info place;
    Elf64_Sym* symbol;
    if (!(*address = dlsym(module, name)) || !dladdr1(*address, &place, (void**)&symbol, RTLD_DL_SYMENT)) return NOT_FOUND;
    *bytes = symbol->st_size;
    return 0;
}

// The caller keeps the arguments themselves for as long as the kernel is loaded, but not their list.
int hipModuleLaunchKernel(Launcher function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                          unsigned block_y, unsigned block_z, unsigned, void*, void** arguments, void**) {
    const int count = function(nullptr, nullptr);
    return queue([=, list = std::vector<void*>(arguments, arguments + count)] {
        const unsigned sides[] = {grid_x, grid_y, grid_z, block_x, block_y, block_z};
        function(sides, const_cast<void**>(list.data()));
    });
}

int hiprtcCreateProgram(Program** program, const char* source, const char*, int, const char**, const char**) {
    *program = new Program{source};
    return 0;
}

int hiprtcCompileProgram(Program* program, int count, const char** options) {
    const std::string kernel = program->names.at(0);
    std::string text = PRELUDE + program->source;
    text += "template <class... Taken> int count_of(void (*)(Taken...)) { return sizeof...(Taken); }\n";
    text += "extern \"C\" int launch(const unsigned* sides, void** arguments) { if (sides) run_grid(" + kernel +
            ", sides, arguments); return count_of(" + kernel + "); }\n";
    text += "void* named[] = {";
    for (const auto& name : program->names) text += "(void*)" + name + ", ";
    const std::string output = new_file(""), log = new_file("");
    std::string flags;
    for (int i = 0; i < count; i++)
        if (strncmp(options[i], "--offload-arch", strlen("--offload-arch"))) flags += std::string("\"") + options[i] + "\"\n";
    const std::string command = "c++ -O1 -shared -fPIC -x c++ " + new_file(text + "};") + " @" + new_file(flags) + " -o " + output + " 2>" + log;
    const int status = system(command.c_str());
    program->log = read(log);
    program->code = read(output);
    if (status) return COMPILATION_FAILED;
    void* library = dlopen(output.c_str(), RTLD_NOW);
    for (size_t i = 0; i < program->names.size(); i++) {
        Dl_info place;
        dladdr(((void**)dlsym(library, "named"))[i], &place);
        program->lowered.push_back(place.dli_sname);
    }
    return dlclose(library);
}

int hiprtcGetLoweredName(Program* program, const char* name, const char** lowered) {
    for (size_t i = 0; i < program->lowered.size(); i++)
        if (program->names[i] == name) {
            *lowered = program->lowered[i].c_str();
            return 0;
        }
    return NOT_FOUND;
}

int hiprtcDestroyProgram(Program** program) {
    delete *program;
    return 0;
}

int hiprtcAddNameExpression(Program* program, const char* name) {
    program->names.push_back(name);
    return 0;
}

int hiprtcGetProgramLogSize(Program* program, size_t* bytes) {
    *bytes = program->log.size();
    return 0;
}

int hiprtcGetProgramLog(Program* program, char* log) {
    program->log.copy(log, program->log.size());
    return 0;
}

int hiprtcGetCodeSize(Program* program, size_t* bytes) {
    *bytes = program->code.size();
    return 0;
}

int hiprtcGetCode(Program* program, char* code) {
    program->code.copy(code, program->code.size());
    return 0;
}

}
