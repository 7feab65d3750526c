/* The part of TVM's C runtime API that drives a VM or a graph executor, from 0.7 to 0.19. */
#ifndef DLR_SYS_TVM_RUNTIME_H
#define DLR_SYS_TVM_RUNTIME_H

#include "tvm_abi.h"

typedef void *TVMModuleHandle;
typedef void *TVMObjectHandle;
/** A reference to a tensor that TVM owns. */
typedef DLTensor *TVMArrayHandle;

/** The calling thread's last message. It can be null. */
const char *TVMGetLastError(void);

/* Each function below returns 0 for success. */

int TVMModLoadFromFile(const char *path, const char *format, TVMModuleHandle *module);
/** Succeeds with a null `function` if there is none of that name. */
int TVMModGetFunction(TVMModuleHandle module, const char *name, int query_imports,
                      TVMFunctionHandle *function);
int TVMModFree(TVMModuleHandle module);

/** Succeeds with a null `function` if there is none of that name. */
int TVMFuncGetGlobal(const char *name, TVMFunctionHandle *function);
/** Borrows the arguments. The caller owns a handle that comes back in `result`. */
int TVMFuncCall(TVMFunctionHandle function, TVMValue *values, int *codes, int count,
                TVMValue *result, int *result_code);
int TVMFuncFree(TVMFunctionHandle function);

int TVMArrayAlloc(const int64_t *shape, int rank, int dtype_code, int dtype_bits, int dtype_lanes,
                  int device_type, int device_id, TVMArrayHandle *array);
int TVMArrayCopyFromBytes(TVMArrayHandle array, void *data, size_t size);
int TVMArrayCopyToBytes(TVMArrayHandle array, void *data, size_t size);
int TVMArrayFree(TVMArrayHandle array);

int TVMObjectFree(TVMObjectHandle object);

#endif
