// A stand-in for the half of CUPTI that needs a GPU, on top of cuda_launches.c. Its values are simulated.
//
// It is built against NVIDIA's headers, and checks the size of each block of parameters that it gets. It is linked with
// the real CUPTI, which therefore judges the counters' names and makes their schedule, for the chip in CUDA_FAKE_CHIP.
// With CUDA_FAKE_PROFILER_ERROR, enabling the profiler fails with that status.
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#include <cstdlib>
#include <string>

extern "C" {
extern int fake_is_profiling;
extern int fake_profiled_count;
extern unsigned fake_profiled_blocks[];
}

#define REQUIRE(condition) \
    if (!(condition)) return CUPTI_ERROR_INVALID_PARAMETER
#define REQUIRE_SIZE(type) REQUIRE(block->structSize == type##_STRUCT_SIZE && !block->pPriv)

namespace {

const size_t DATA_BYTES = 64;
size_t most_ranges;

// A block of 64 threads keeps the device's memory busy. Any other is far from all bounds.
double simulated_value(const std::string& name, unsigned threads) {
    const auto starts_with = [&](const char* start) { return name.rfind(start, 0) == 0; };
    if (name == "gpu__time_duration.sum") return 1e6 * (1 + std::abs(int(threads) - 64) / 64.0);
    if (name == "dram__bytes.sum") return 2.7e9;
    if (name == "smsp__inst_executed.sum") return 1e8;
    if (name == "smsp__warps_active.sum") return 4000;
    if (name == "smsp__warps_issue_stalled_long_scoreboard.sum") return 3000;
    if (name == "dram__bytes_read.sum") return 1000.0 * threads;
    if (starts_with("dram__bytes.sum.peak")) return 3e12;
    if (starts_with("smsp__inst_executed.sum.peak")) return 1e12;
    if (starts_with("gpu__dram_throughput")) return threads == 64 ? 90 : 30;
    return 20;
}

}  // namespace

CUptiResult cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params* block) {
    REQUIRE_SIZE(CUpti_Profiler_Initialize_Params);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiDeviceGetChipName(CUpti_Device_GetChipName_Params* block) {
    REQUIRE_SIZE(CUpti_Device_GetChipName_Params);
    block->pChipName = std::getenv("CUDA_FAKE_CHIP") ?: "GH100";
    return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerEnable(CUpti_RangeProfiler_Enable_Params* block) {
    REQUIRE_SIZE(CUpti_RangeProfiler_Enable_Params);
    REQUIRE(block->ctx && !fake_is_profiling);
    if (const char* status = std::getenv("CUDA_FAKE_PROFILER_ERROR")) return CUptiResult(std::atoi(status));
    fake_is_profiling = 1;
    block->pRangeProfilerObject = reinterpret_cast<CUpti_RangeProfiler_Object*>(&most_ranges);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerGetCounterDataSize(CUpti_RangeProfiler_GetCounterDataSize_Params* block) {
    REQUIRE_SIZE(CUpti_RangeProfiler_GetCounterDataSize_Params);
    REQUIRE(block->numMetrics > 0 && block->maxNumRangeTreeNodes >= block->maxNumOfRanges);
    most_ranges = block->maxNumOfRanges;
    block->counterDataSize = DATA_BYTES;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerCounterDataImageInitialize(CUpti_RangeProfiler_CounterDataImage_Initialize_Params* block) {
    REQUIRE_SIZE(CUpti_RangeProfiler_CounterDataImage_Initialize_Params);
    REQUIRE(block->pCounterData && block->counterDataSize == DATA_BYTES);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerSetConfig(CUpti_RangeProfiler_SetConfig_Params* block) {
    REQUIRE_SIZE(CUpti_RangeProfiler_SetConfig_Params);
    REQUIRE(block->configSize > 0 && block->counterDataImageSize == DATA_BYTES);
    REQUIRE(block->range == CUPTI_AutoRange && block->replayMode == CUPTI_KernelReplay);
    REQUIRE(block->maxRangesPerPass == most_ranges && block->numNestingLevels == 1);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerStart(CUpti_RangeProfiler_Start_Params* block) {
    REQUIRE_SIZE(CUpti_RangeProfiler_Start_Params);
    fake_profiled_count = 0;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerStop(CUpti_RangeProfiler_Stop_Params* block) {
    REQUIRE_SIZE(CUpti_RangeProfiler_Stop_Params);
    block->isAllPassSubmitted = 1;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerDecodeData(CUpti_RangeProfiler_DecodeData_Params* block) {
    REQUIRE_SIZE(CUpti_RangeProfiler_DecodeData_Params);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerGetCounterDataInfo(CUpti_RangeProfiler_GetCounterDataInfo_Params* block) {
    REQUIRE_SIZE(CUpti_RangeProfiler_GetCounterDataInfo_Params);
    block->numTotalRanges = fake_profiled_count;
    return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostEvaluateToGpuValues(CUpti_Profiler_Host_EvaluateToGpuValues_Params* block) {
    REQUIRE_SIZE(CUpti_Profiler_Host_EvaluateToGpuValues_Params);
    REQUIRE(block->pHostObject && block->rangeIndex < most_ranges);
    for (size_t at = 0; at < block->numMetrics; at++)
        block->pMetricValues[at] = simulated_value(block->ppMetricNames[at], fake_profiled_blocks[block->rangeIndex]);
    return CUPTI_SUCCESS;
}

CUptiResult cuptiRangeProfilerDisable(CUpti_RangeProfiler_Disable_Params* block) {
    REQUIRE_SIZE(CUpti_RangeProfiler_Disable_Params);
    fake_is_profiling = 0;
    return CUPTI_SUCCESS;
}
