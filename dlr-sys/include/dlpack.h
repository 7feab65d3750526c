/* The part of DLPack that TVM and DLR exchange tensors through. */
#ifndef DLR_SYS_DLPACK_H
#define DLR_SYS_DLPACK_H

#include <stdint.h>

#define kDLCPU 1
#define kDLCUDA 2
#define kDLOpenCL 4

#define kDLInt 0
#define kDLUInt 1
#define kDLFloat 2
#define kDLOpaqueHandle 3
#define kDLBfloat 4

/** Where a tensor's elements live. */
typedef struct {
  int32_t device_type;
  int32_t device_id;
} DLDevice;

/** An element type. TVM writes `bool` as a one-bit `kDLUInt`, stored in a byte. */
typedef struct {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
} DLDataType;

/** A tensor that owns nothing. Null `strides` mean row-major order. */
typedef struct {
  void *data;
  DLDevice device;
  int32_t ndim;
  DLDataType dtype;
  int64_t *shape;
  int64_t *strides;
  uint64_t byte_offset;
} DLTensor;

/** A tensor that stays valid until its receiver calls `deleter`. */
typedef struct DLManagedTensor {
  DLTensor dl_tensor;
  void *manager_ctx;
  void (*deleter)(struct DLManagedTensor *self);
} DLManagedTensor;

#endif
