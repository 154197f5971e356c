// C = A * transpose(B) in half precision, with sums in single precision. All three are row-major.
//
// Each block stays resident and takes tile after tile. One warp has the tensor memory accelerator (TMA) fill a ring
// of `stages` buffers in shared memory. Two warpgroups multiply them with wgmma, 64 rows each. The blocks of a cluster
// lie above each other in C, so they need the same tile of B: each loads a slice of it for all.

#include <cuda.h>
#include <cuda_fp16.h>

constexpr int WARPGROUPS = 2, MULTIPLYING_WARPS = 4 * WARPGROUPS, THREADS = 32 * (MULTIPLYING_WARPS + 1);
// A row of a tile has 128 bytes, which is the span of the swizzle.
constexpr int TILE_M = 64 * WARPGROUPS, TILE_K = 64, ROW_BYTES = TILE_K * sizeof(half);
constexpr int A_BYTES = TILE_M * ROW_BYTES, B_BYTES = tile_n * ROW_BYTES, STAGE_BYTES = A_BYTES + B_BYTES;
// The swizzle repeats after eight rows, and a buffer must start where it does.
constexpr int SWIZZLE_BYTES = 8 * ROW_BYTES;

__device__ unsigned shared_address(const void* pointer) { return __cvta_generic_to_shared(pointer); }

// Waits until the barrier has completed a phase of this parity.
__device__ void wait(unsigned barrier, unsigned parity) {
    unsigned is_complete;
    do {
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
                     : "=r"(is_complete) : "r"(barrier), "r"(parity) : "memory");
    } while (!is_complete);
}

// Arrives at the barrier that one block of the cluster has at this address.
__device__ void arrive(unsigned barrier, unsigned block) {
    asm volatile("{ .reg .b32 remote; mapa.shared::cluster.u32 remote, %0, %1;"
                 "  mbarrier.arrive.shared::cluster.b64 _, [remote]; }" :: "r"(barrier), "r"(block) : "memory");
}

__device__ void synchronize_cluster() { asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory"); }

__device__ void load(unsigned to, const CUtensorMap& map, int column, int row, unsigned barrier) {
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1, {%2, %3}], [%4];"
                 :: "r"(to), "l"(&map), "r"(column), "r"(row), "r"(barrier) : "memory");
}

__device__ void load_for_cluster(unsigned to, const CUtensorMap& map, int column, int row, unsigned barrier) {
    const unsigned short blocks = (1 << cluster_blocks) - 1;
    asm volatile("cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster"
                 " [%0], [%1, {%2, %3}], [%4], %5;"
                 :: "r"(to), "l"(&map), "r"(column), "r"(row), "r"(barrier), "h"(blocks) : "memory");
}

// Tells wgmma where an operand starts, how far apart its groups of eight rows are, and that it is swizzled.
__device__ unsigned long long describe(unsigned address) {
    return (address & 0x3ffff) >> 4 | 1ull << 16 | (SWIZZLE_BYTES >> 4) * (1ull << 32) | 1ull << 62;
}

#define SUMS_4(at) "+f"(sums[at]), "+f"(sums[at + 1]), "+f"(sums[at + 2]), "+f"(sums[at + 3])
#define SUMS_16(at) SUMS_4(at), SUMS_4(at + 4), SUMS_4(at + 8), SUMS_4(at + 12)
#define SUMS_64(at) SUMS_16(at), SUMS_16(at + 16), SUMS_16(at + 32), SUMS_16(at + 48)
#define TEN(tens) "%" #tens "0, %" #tens "1, %" #tens "2, %" #tens "3, %" #tens "4, " \
                  "%" #tens "5, %" #tens "6, %" #tens "7, %" #tens "8, %" #tens "9, "
#define FIRST_SIXTY "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, " TEN(1) TEN(2) TEN(3) TEN(4) TEN(5)

// Starts the product of 64 rows of A and tile_n rows of B, over 16 columns. Without `adds`, it replaces the sums.
__device__ __forceinline__ void multiply(float (&sums)[tile_n / 2], unsigned a, unsigned b, int adds) {
#if tile_n == 128
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %66, 0; wgmma.mma_async.sync.aligned.m64n128k16.f32.f16.f16 {"
                 FIRST_SIXTY "%60, %61, %62, %63}, %64, %65, p, 1, 1, 0, 0; }"
                 : SUMS_64(0) : "l"(describe(a)), "l"(describe(b)), "r"(adds));
#else
    asm volatile("{ .reg .pred p; setp.ne.b32 p, %130, 0; wgmma.mma_async.sync.aligned.m64n256k16.f32.f16.f16 {"
                 FIRST_SIXTY TEN(6) TEN(7) TEN(8) TEN(9) TEN(10) TEN(11)
                 "%120, %121, %122, %123, %124, %125, %126, %127}, %128, %129, p, 1, 1, 0, 0; }"
                 : SUMS_64(0), SUMS_64(64) : "l"(describe(a)), "l"(describe(b)), "r"(adds));
#endif
}

// The row and the column of C at which a block's tile starts. Clusters go down a band of rows before they move
// right, so that those that run at once share most of their inputs in the L2 cache.
__device__ int2 corner(int tile, int n) {
    const int per_band = band * (n / tile_n);
    const int cluster_row = tile / per_band * band + tile % band;
    return {(cluster_row * cluster_blocks + int(blockIdx.x % cluster_blocks)) * TILE_M, tile % per_band / band * tile_n};
}

__global__ void __launch_bounds__(THREADS, 1) hopper_matmul(
    half* c, const __grid_constant__ CUtensorMap a, const __grid_constant__ CUtensorMap b, int m, int n, int k) {
    extern __shared__ char memory[];
    // A stage is full once its bytes have come, and empty once every multiplying warp of the cluster is done with it.
    __shared__ unsigned long long barriers[2 * stages];
    const unsigned buffers = (shared_address(memory) + SWIZZLE_BYTES - 1) / SWIZZLE_BYTES * SWIZZLE_BYTES;
    const auto full = [&](unsigned step) { return shared_address(barriers + step % stages); };
    const auto empty = [&](unsigned step) { return shared_address(barriers + stages + step % stages); };
    const auto buffer = [&](unsigned step) { return buffers + step % stages * STAGE_BYTES; };

    if (threadIdx.x < stages) {
        asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" :: "r"(full(threadIdx.x)));
        asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;"
                     :: "r"(empty(threadIdx.x)), "n"(MULTIPLYING_WARPS * cluster_blocks));
        asm volatile("fence.proxy.async;" ::: "memory");
    }
    synchronize_cluster();

    const int warp = __shfl_sync(~0u, threadIdx.x / 32, 0), lane = threadIdx.x % 32;
    const int tiles = m / (TILE_M * cluster_blocks) * (n / tile_n);
    const int first_tile = blockIdx.x / cluster_blocks, clusters = gridDim.x / cluster_blocks;
    // How many stages this warp has been through, over all its tiles.
    unsigned step = 0;

    if (warp == MULTIPLYING_WARPS) {
        for (int tile = first_tile; tile < tiles && lane == 0; tile += clusters) {
            const int2 start = corner(tile, n);
            const int slice = blockIdx.x % cluster_blocks * (tile_n / cluster_blocks);
            for (int column = 0; column < k; column += TILE_K, step++) {
                wait(empty(step), (step / stages + 1) % 2);
                asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                             :: "r"(full(step)), "n"(STAGE_BYTES) : "memory");
                load(buffer(step), a, column, start.x, full(step));
                const auto load_b = cluster_blocks > 1 ? load_for_cluster : load;
                load_b(buffer(step) + A_BYTES + slice * ROW_BYTES, b, column, start.y + slice, full(step));
            }
        }
        __syncwarp();
    } else {
        float sums[tile_n / 2] = {};
        for (int tile = first_tile; tile < tiles; tile += clusters) {
            for (int column = 0; column < k; column += TILE_K, step++) {
                wait(full(step), step / stages % 2);
                asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
                for (int offset = 0; offset < ROW_BYTES; offset += 16 * sizeof(half)) {
                    const unsigned at = buffer(step) + offset;
                    multiply(sums, at + warp / 4 * 64 * ROW_BYTES, at + A_BYTES, column + offset > 0);
                }
                // While this stage is multiplied, the one before it is given back.
                asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;" ::: "memory");
                if (column > 0 && lane < cluster_blocks) arrive(empty(step - 1), lane);
            }
            asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
            // The compiler must not read the sums before that wait.
#pragma unroll
            for (float& sum : sums) asm volatile("" : "+f"(sum) :: "memory");
            if (lane < cluster_blocks) arrive(empty(step - 1), lane);

            // Of each 8 columns, a thread holds two neighbours, in one row and in the row 8 below it.
            const int2 start = corner(tile, n);
            half* const row = c + size_t(start.x + 16 * warp + lane / 4) * n + start.y + 2 * (lane % 4);
#pragma unroll
            for (int group = 0; group < tile_n / 8; group++) {
                *(half2*)(row + 8 * group) = __floats2half2_rn(sums[4 * group], sums[4 * group + 1]);
                *(half2*)(row + 8 * n + 8 * group) = __floats2half2_rn(sums[4 * group + 2], sums[4 * group + 3]);
            }
        }
    }
    // A block's barriers must outlive the last arrival from its neighbours.
    synchronize_cluster();
}
