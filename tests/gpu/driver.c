/* A pretend CUDA driver and runtime, which the real TensorFlow takes for $PRETEND_GPUS A100s.
 *
 * Device memory is zeroed host memory. Copies happen at once and are counted. Kernels are counted and never
 * run, so every computed value is meaningless. Any function that is not here just reports success.
 */
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "cuda.h"
#include "driver_types.h"
#include "pretend.h"

#define VERSION 12090
#define MEMORY (4ul << 30)
#define FIRST_CONTEXT 0x1000 /* a device's context is this plus its number */

long pretend_counts[COUNTS];
static __thread CUcontext current;

void note(const char *format, ...) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%d.log", getenv("PRETEND_FOLDER"), getpid());
    FILE *log = fopen(path, "a");
    if (!log) return;
    va_list arguments;
    va_start(arguments, format);
    vfprintf(log, format, arguments);
    va_end(arguments);
    fputc('\n', log);
    fclose(log);
}

/* Streams, events, modules and library handles only need to differ from each other. */
static int new_handle(void *place) {
    *(void **)place = calloc(1, 64);
    return 0;
}

/* Devices and contexts */

static int attribute(int which) {
    switch (which) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return 8;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: return 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: return 64;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return INT32_MAX;
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return 65535;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return 48 << 10;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return 163 << 10;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return 32;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR: return 65536;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: return 1400000;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return 108;
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: return 5120;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return 40 << 20;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return 2048;
    default: return 0;
    }
}

CUresult cuDriverGetVersion(int *version) { *version = VERSION; return 0; }
CUresult cuDeviceGetCount(int *devices) { *devices = setting("PRETEND_GPUS", 1); return 0; }
CUresult cuDeviceGet(CUdevice *device, int ordinal) { *device = ordinal; return 0; }
CUresult cuDeviceGetName(char *name, int size, CUdevice _) { snprintf(name, size, "Pretend GPU"); return 0; }
CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice device) {
    snprintf(id, size, "0000:%02x:00.0", device + 1);
    return 0;
}
CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute which, CUdevice _) {
    *value = attribute(which);
    return 0;
}
CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    note("context %d", device);
    *context = (CUcontext)(long)(FIRST_CONTEXT + device);
    return 0;
}
CUresult cuDevicePrimaryCtxGetState(CUdevice _, unsigned *flags, int *active) { return *flags = *active = 0; }
CUresult cuCtxSetCurrent(CUcontext context) { current = context; return 0; }
CUresult cuCtxGetCurrent(CUcontext *context) { *context = current; return 0; }
CUresult cuCtxGetDevice(CUdevice *device) { *device = current ? (long)current - FIRST_CONTEXT : 0; return 0; }
CUresult cuCtxGetStreamPriorityRange(int *least, int *most) { *least = 0, *most = -5; return 0; }
CUresult cuGetErrorName(CUresult error, const char **name) {
    *name = error == CUDA_ERROR_OUT_OF_MEMORY ? "CUDA_ERROR_OUT_OF_MEMORY" : "pretend error";
    return 0;
}
CUresult cuGetErrorString(CUresult error, const char **text) { return cuGetErrorName(error, text); }

int cudaRuntimeGetVersion(int *version) { return cuDriverGetVersion(version); }
int cudaDriverGetVersion(int *version) { return cuDriverGetVersion(version); }
int cudaGetDeviceCount(int *devices) { return cuDeviceGetCount(devices); }
int cudaGetDevice(int *device) { return cuCtxGetDevice(device); }
int cudaSetDevice(int device) { return cuCtxSetCurrent((CUcontext)(long)(FIRST_CONTEXT + device)); }
int cudaDeviceGetAttribute(int *value, int which, int device) { return cuDeviceGetAttribute(value, which, device); }
int cudaDeviceGetStreamPriorityRange(int *least, int *most) { return cuCtxGetStreamPriorityRange(least, most); }
const char *cudaGetErrorString(int _) { return "pretend error"; }
int cudaGetDeviceProperties_v2(struct cudaDeviceProp *properties, int _) {
    *properties = (struct cudaDeviceProp){
        .name = "Pretend GPU",
        .totalGlobalMem = MEMORY,
        .major = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
        .multiProcessorCount = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
        .maxThreadsPerBlock = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK),
        .maxThreadsPerMultiProcessor = attribute(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR),
        .sharedMemPerBlock = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK),
        .warpSize = attribute(CU_DEVICE_ATTRIBUTE_WARP_SIZE),
        .clockRate = attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE),
        .memoryClockRate = attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE),
        .memoryBusWidth = attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH),
        .maxGridSize = {INT32_MAX, 65535, 65535},
    };
    return 0;
}
int cudaGetDeviceProperties(struct cudaDeviceProp *properties, int device) {
    return cudaGetDeviceProperties_v2(properties, device);
}

/* Memory. No one allocation may pass $PRETEND_LARGEST bytes. */

static CUresult allocate(void *place, size_t size) {
    void **pointer = place;
    if (size > setting("PRETEND_LARGEST", MEMORY) || posix_memalign(pointer, 256, size + 1))
        return CUDA_ERROR_OUT_OF_MEMORY;
    memset(*pointer, 0, size);
    return 0;
}

CUresult cuDeviceTotalMem(size_t *size, CUdevice _) { *size = MEMORY; return 0; }
CUresult cuMemGetInfo(size_t *unused, size_t *total) { *unused = *total = MEMORY; return 0; }
CUresult cuMemAlloc(CUdeviceptr *pointer, size_t size) { return allocate(pointer, size); }
CUresult cuPointerGetAttribute(void *device, CUpointer_attribute which, CUdeviceptr _) {
    return which == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL ? cuCtxGetDevice(device) : 0;
}
CUresult cuMemFree(CUdeviceptr pointer) { free((void *)pointer); return 0; }
CUresult cuMemHostAlloc(void **pointer, size_t size, unsigned _) { return posix_memalign(pointer, 256, size); }
int cudaMalloc(void **pointer, size_t size) { return allocate(pointer, size); }

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t size, CUstream _) {
    count(BYTES_UP, size);
    memmove((void *)to, from, size);
    return 0;
}
CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t size, CUstream _) {
    count(BYTES_DOWN, size);
    count(COPIES_DOWN, 1);
    memmove(to, (void *)from, size);
    return 0;
}
CUresult cuMemcpyHtoD(CUdeviceptr to, const void *from, size_t size) { return cuMemcpyHtoDAsync(to, from, size, 0); }
CUresult cuMemcpyDtoH(void *to, CUdeviceptr from, size_t size) { return cuMemcpyDtoHAsync(to, from, size, 0); }
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream _) {
    memmove((void *)to, (void *)from, size);
    return 0;
}
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
    return cuMemcpyDtoDAsync(to, from, size, stream);
}

/* Streams and events. All work is done by the time that it is queued. */

CUresult cuStreamCreate(CUstream *stream, unsigned flags) { return new_handle(stream); }
CUresult cuStreamCreateWithPriority(CUstream *stream, unsigned flags, int priority) { return new_handle(stream); }
CUresult cuStreamIsCapturing(CUstream _, CUstreamCaptureStatus *status) { return *status = 0; }
CUresult cuStreamSynchronize(CUstream _) { count(WAITS, 1); return 0; }
CUresult cuCtxSynchronize(void) { count(WAITS, 1); return 0; }
CUresult cuEventCreate(CUevent *event, unsigned flags) { return new_handle(event); }
CUresult cuEventElapsedTime(float *time, CUevent start, CUevent end) { *time = 1; return 0; }
CUresult cuLaunchHostFunc(CUstream _, CUhostFn function, void *data) { function(data); return 0; }

/* Kernels. XLA's come from modules that it loads; TensorFlow's own go through the runtime. */

static char compiled_kernel;

CUresult cuModuleLoadData(CUmodule *module, const void *image) { return new_handle(module); }
CUresult cuModuleLoadFatBinary(CUmodule *module, const void *image) { return new_handle(module); }
CUresult cuModuleGetGlobal(CUdeviceptr *pointer, size_t *size, CUmodule module, const char *name) {
    const size_t room = 1 << 24; /* the constant's real size is unknown here */
    if (size) *size = room;
    *pointer = (CUdeviceptr)mmap(0, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return 0;
}
CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name) {
    if (!strstr(name, "fusion") && !strstr(name, "wrapped_")) return new_handle(function);
    *function = (CUfunction)&compiled_kernel;
    return 0;
}
CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned x,
                        unsigned y, unsigned z, unsigned shared, CUstream stream, void **values, void **extra) {
    count(LAUNCHES, 1);
    count(COMPILED_LAUNCHES, function == (CUfunction)&compiled_kernel);
    return 0;
}
int cudaLaunchKernel(void) { count(LAUNCHES, 1); return 0; }
int cudaGetFuncBySymbol(void **function, void *symbol) { return new_handle(function); }
void **__cudaRegisterFatBinary(void *binary) { return calloc(1, 64); }
int cudaFuncGetAttributes(struct cudaFuncAttributes *attributes, const void *function) {
    *attributes = (struct cudaFuncAttributes){.maxThreadsPerBlock = 1024, .ptxVersion = 80, .binaryVersion = 80};
    return 0;
}
int cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks) { *blocks = 2; return 0; }
int cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int *blocks) { *blocks = 2; return 0; }

/* cuBLAS and cuDNN */

int cublasCreate_v2(void **handle) { return new_handle(handle); }
int cublasLtCreate(void **handle) { return new_handle(handle); }
int cublasGetMathMode(void *handle, int *mode) { return *mode = 0; }
int cublasGetPointerMode_v2(void *handle, int *mode) { return *mode = 0; }
int cudnnCreate(void **handle) { return new_handle(handle); }
size_t cudnnGetVersion(void) { return 92900; }
int cudnnGetProperty(int part, int *value) { *value = (int[]){9, 29, 0}[part]; return 0; }
