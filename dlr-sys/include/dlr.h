/* The C API of Amazon's DLR, up to release 1.13. No function has changed its ABI since 1.1. */
#ifndef DLR_SYS_DLR_H
#define DLR_SYS_DLR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define DLR_ELEM_HEXAGON_LIB 0
#define DLR_ELEM_NEO_METADATA 1
#define DLR_ELEM_TVM_GRAPH 2
#define DLR_ELEM_TVM_LIB 3
#define DLR_ELEM_TVM_PARAMS 4
#define DLR_ELEM_RELAY_EXEC 5

/** A loaded model. Every function takes a pointer to one. */
typedef void *DLRModelHandle;

/** One part of a model. A `path` wins over `data`, and the library must have one. Metadata and
 * graphs in `data` are read up to a NUL, whatever `data_size` says. */
typedef struct {
  int kind;
  const char *path;
  const void *data;
  size_t data_size;
} DLRModelElem;

/** Options of TensorFlow's GPU memory. */
typedef struct {
  int allow_growth;
  double per_process_gpu_memory_fraction;
} DLR_TFGPUOptions;

/** Options of a TensorFlow session. */
typedef struct {
  int intra_op_parallelism_threads;
  int inter_op_parallelism_threads;
  DLR_TFGPUOptions gpu_options;
} DLR_TFConfig;

/** An input of a TensorFlow graph. */
typedef struct {
  const char *name;
  const int64_t *dims;
  int num_dims;
} DLR_TFTensorDesc;

typedef void *(*DLRMallocFunctionPtr)(size_t size);
typedef void (*DLRFreeFunctionPtr)(void *block);
typedef void *(*DLRMemalignFunctionPtr)(size_t alignment, size_t size);

/* Unless it says otherwise, a function returns 0 for success and -1 for failure. */

/** `path` is a list of folders and files, split at colons. */
int CreateDLRModel(DLRModelHandle *model, const char *path, int device_type, int device_id);
int CreateDLRModelFromModelElem(DLRModelHandle *model, const DLRModelElem *parts, size_t count,
                                int device_type, int device_id);
int CreateDLRPipeline(DLRModelHandle *model, int count, const char **paths, int device_type,
                      int device_id);
/** Only in builds for Hexagon. */
int CreateDLRModelFromHexagon(DLRModelHandle *model, const char *path, int debug_level);
/** Only in builds with TensorFlow Lite, up to 1.5. */
int CreateDLRModelFromTFLite(DLRModelHandle *model, const char *path, int threads, int use_nnapi);
/** Only in builds with TensorFlow, up to 1.5. */
int CreateDLRModelFromTensorflow(DLRModelHandle *model, const char *path,
                                 const DLR_TFTensorDesc *inputs, int input_count,
                                 const char **outputs, int output_count, DLR_TFConfig config);
int DeleteDLRModel(DLRModelHandle *model);
/** Crashes if an input of a VM model is unset. */
int RunDLRModel(DLRModelHandle *model);

int GetDLRNumInputs(DLRModelHandle *model, int *count);
int GetDLRInputName(DLRModelHandle *model, int index, const char **name);
int GetDLRInputType(DLRModelHandle *model, int index, const char **dtype);
int GetDLRInputShape(DLRModelHandle *model, int index, int64_t *shape);
int GetDLRInputSizeDim(DLRModelHandle *model, int index, int64_t *elements, int *rank);
int SetDLRInput(DLRModelHandle *model, const char *name, const int64_t *shape, const void *data,
                int rank);
/** Copies `tensor`, which is a `DLTensor`. */
int SetDLRInputTensor(DLRModelHandle *model, const char *name, void *tensor);
/** Keeps the data pointer of `tensor`, a `DLTensor` aligned to 128 bytes, for all later runs. */
int SetDLRInputTensorZeroCopy(DLRModelHandle *model, const char *name, void *tensor);
int GetDLRInput(DLRModelHandle *model, const char *name, void *data);

int GetDLRNumWeights(DLRModelHandle *model, int *count);
int GetDLRWeightName(DLRModelHandle *model, int index, const char **name);

int GetDLRNumOutputs(DLRModelHandle *model, int *count);
int GetDLROutputName(DLRModelHandle *model, int index, const char **name);
int GetDLROutputIndex(DLRModelHandle *model, const char *name, int *index);
/** For a VM model this is the metadata's claim, which need not be true. */
int GetDLROutputType(DLRModelHandle *model, int index, const char **dtype);
int GetDLROutputShape(DLRModelHandle *model, int index, int64_t *shape);
int GetDLROutputSizeDim(DLRModelHandle *model, int index, int64_t *elements, int *rank);
int GetDLROutput(DLRModelHandle *model, int index, void *data);
int GetDLROutputByName(DLRModelHandle *model, const char *name, void *data);
/** The pointer is valid until an input is set, or the model is run or deleted. */
int GetDLROutputPtr(DLRModelHandle *model, int index, const void **data);
/** Copies the output into `tensor`, which is a `DLTensor`. */
int GetDLROutputTensor(DLRModelHandle *model, int index, void *tensor);
/** Gives a `DLManagedTensor`, whose deleter the caller must run. */
int GetDLROutputManagedTensorPtr(DLRModelHandle *model, int index, const void **tensor);

int GetDLRHasMetadata(DLRModelHandle *model, bool *has_metadata);
int GetDLRBackend(DLRModelHandle *model, const char **name);
/** Returns the device type in the model's metadata, or -1. */
int GetDLRDeviceType(const char *path);
int GetDLRVersion(const char **version);
/** The calling thread's last message. Success does not clear it, and some failures do not set it. */
const char *DLRGetLastError(void);

/** Calls `setenv`. */
int SetDLRNumThreads(DLRModelHandle *model, int threads);
/** Calls `setenv`. */
int UseDLRCPUAffinity(DLRModelHandle *model, int enable);

int SetDLRCustomAllocatorMalloc(DLRMallocFunctionPtr function);
int SetDLRCustomAllocatorFree(DLRFreeFunctionPtr function);
int SetDLRCustomAllocatorMemalign(DLRMemalignFunctionPtr function);

#endif
