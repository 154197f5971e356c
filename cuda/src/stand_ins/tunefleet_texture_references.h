// CUDA 12 has dropped texture references. Here each is a constant variable that holds a texture object.
template <class Texel, int Axes = 1, int ReadMode = 0> struct tunefleet_texture {
    static_assert(ReadMode == 0, "only cudaReadModeElementType is supported");
    cudaTextureObject_t object;
};
template <class T, int M> __device__ T tex1Dfetch(tunefleet_texture<T, 1, M> from, int x) {
    return tex1Dfetch<T>(from.object, x);
}
template <class T, int M> __device__ T tex1D(tunefleet_texture<T, 1, M> from, float x) {
    return tex1D<T>(from.object, x);
}
template <class T, int M> __device__ T tex2D(tunefleet_texture<T, 2, M> from, float x, float y) {
    return tex2D<T>(from.object, x, y);
}
template <class T, int M> __device__ T tex3D(tunefleet_texture<T, 3, M> from, float x, float y, float z) {
    return tex3D<T>(from.object, x, y, z);
}
#define texture __constant__ tunefleet_texture
