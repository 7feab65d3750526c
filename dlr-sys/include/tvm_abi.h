/* How TVM 0.7 to 0.27 calls a kernel, and the functions that a kernel calls back. */
#ifndef DLR_SYS_TVM_ABI_H
#define DLR_SYS_TVM_ABI_H

#include <stddef.h>

#include "dlpack.h"

#define kTVMArgInt 0
#define kTVMArgFloat 2
#define kTVMOpaqueHandle 3
#define kTVMNullptr 4
#define kTVMDataType 5
#define kDLDevice 6
#define kTVMDLTensorHandle 7
#define kTVMObjectHandle 8
#define kTVMModuleHandle 9
#define kTVMPackedFuncHandle 10
#define kTVMStr 11
#define kTVMBytes 12
#define kTVMNDArrayHandle 13
#define kTVMArgBool 15

/** One argument or result. The type code that travels beside it says which member is set. */
typedef union {
  int64_t v_int64;
  double v_float64;
  void *v_handle;
  const char *v_str;
  DLDataType v_type;
  DLDevice v_device;
} TVMValue;

/** What a `kTVMBytes` value points at. */
typedef struct {
  const char *data;
  size_t size;
} TVMByteArray;

typedef void *TVMFunctionHandle;

/** What the tasks of one parallel launch share. `sync_handle` belongs to the runtime. */
typedef struct {
  void *sync_handle;
  int32_t num_task;
} TVMParallelGroupEnv;

/** A kernel. Like every function here that returns `int`, it returns 0 for success. */
typedef int (*TVMBackendPackedCFunc)(TVMValue *values, int *codes, int count, TVMValue *result,
                                     int *result_code, void *resource);

/** One share of a parallel loop. */
typedef int (*FTVMParallelLambda)(int task, TVMParallelGroupEnv *group, void *closure);

/* Each type below is the function of the same name without `Fn`. */

typedef void *(*TVMBackendAllocWorkspaceFn)(int device_type, int device_id, uint64_t bytes,
                                            int dtype_code, int dtype_bits);
typedef int (*TVMBackendFreeWorkspaceFn)(int device_type, int device_id, void *workspace);
typedef int (*TVMBackendParallelLaunchFn)(FTVMParallelLambda body, void *closure, int tasks);
typedef int (*TVMBackendParallelBarrierFn)(int task, TVMParallelGroupEnv *group);
typedef int (*TVMBackendGetFuncFromEnvFn)(void *module, const char *name, TVMFunctionHandle *found);
typedef int (*TVMBackendRegisterSystemLibSymbolFn)(const char *name, void *address);
typedef int (*TVMFuncCallFn)(TVMFunctionHandle function, TVMValue *values, int *codes, int count,
                             TVMValue *result, int *result_code);
typedef void (*TVMAPISetLastErrorFn)(const char *message);

/* From TVM 0.21, a value and its type travel together, and the types have other numbers. */

#define kTVMFFINone 0
#define kTVMFFIInt 1
#define kTVMFFIBool 2
#define kTVMFFIFloat 3
#define kTVMFFIDLTensorPtr 7
#define kTVMFFIRawStr 8

/** One argument or result. A bool fills all of `v_int64`. */
typedef struct {
  int32_t type_index;
  uint32_t zero_padding;
  TVMValue value;
} TVMFFIAny;

/** A kernel. `handle` is null, and `result` must begin as all zeros. */
typedef int (*TVMFFISafeCallType)(void *handle, const TVMFFIAny *args, int32_t count,
                                  TVMFFIAny *result);

/** Finds the value for a handle that is still null. */
typedef int (*TVMFFIHandleInitializer)(void **found);

typedef int (*TVMFFIEnvModLookupFromImportsFn)(void *module, const char *name,
                                               TVMFunctionHandle *found);
typedef int (*TVMFFIEnvModRegisterSystemLibSymbolFn)(const char *name, void *address);
typedef int (*TVMFFIHandleInitOnceFn)(void **handle, TVMFFIHandleInitializer initializer);
typedef int (*TVMFFIFunctionCallFn)(TVMFunctionHandle function, TVMFFIAny *args, int32_t count,
                                    TVMFFIAny *result);
typedef void (*TVMFFIErrorSetRaisedFromCStrFn)(const char *kind, const char *message);
typedef void (*TVMFFIErrorSetRaisedFromCStrPartsFn)(const char *kind, const char **parts,
                                                    int32_t count);

#endif
