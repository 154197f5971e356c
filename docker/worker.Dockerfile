# Needs the program in dist/, where packaging/release puts it. Build from the top of the checkout.
# The base must be Debian or Ubuntu, with a glibc no older than that of the machine that built the program.
ARG BASE=debian:trixie-slim

FROM ${BASE} AS cuda
# NVIDIA's packages of NVRTC, the headers and CUPTI. The host's driver must be of this major version, or later.
# CUDA 13 serves no GPU before Turing. For a P100 or a V100, name the packages of CUDA 12, which end in -cu12.
ARG CUDA="nvidia-cuda-nvrtc==13.0.88 nvidia-cuda-runtime==13.0.96 nvidia-cuda-crt==13.0.88 nvidia-cuda-cccl==13.0.85 nvidia-cuda-cupti==13.0.85"
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates python3-pip \
    && pip3 install --no-cache-dir --target /opt/cuda/lib/python3/site-packages ${CUDA} \
    && find /opt/cuda \( -name '*.alt.so*' -o -name '*.a' \) -delete

FROM ${BASE}
# For C, C++ and Fortran. Workers that only tune CUDA need none.
ARG COMPILERS="gcc g++ gfortran libc6-dev"
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates ${COMPILERS} \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --skel /dev/null --home-dir /var/lib/tunefleet tunefleet
COPY --from=cuda /opt/cuda /opt/cuda
COPY dist/tunefleet /usr/local/bin/
USER 10001:10001
# The container runtime supplies the driver.
ENV TUNEFLEET_STATE=/var/lib/tunefleet VIRTUAL_ENV=/opt/cuda NVIDIA_DRIVER_CAPABILITIES=compute,utility
RUN tunefleet --version
ENTRYPOINT ["tunefleet"]
CMD ["work"]
