; What every kernel shares: its way to the runtime, and the check of one argument.

%DLTensor = type { ptr, i32, i32, i32, i32, ptr, ptr, i64 }

@__TVMAPISetLastError = weak global ptr null

@wrong_argument = private constant [33 x i8] c"argument %lld: expected a tensor\00"
@wrong_type = private constant [59 x i8] c"argument %lld: expected the DLPack type %#llx, found %#llx\00"
@wrong_count = private constant [50 x i8] c"argument %lld: expected %lld elements, found %lld\00"
@wrong_rank = private constant [46 x i8] c"argument %lld: expected rank %lld, found %lld\00"

declare i32 @snprintf(ptr, SIZE_TYPE, ptr, ...)

define linkonce_odr hidden void @dlr.fail(ptr %format, i64 %a, i64 %b, i64 %c, i64 %d, i64 %e, i64 %f) cold noinline {
  %message = alloca [1024 x i8]
  call i32 (ptr, SIZE_TYPE, ptr, ...) @snprintf(ptr %message, SIZE_TYPE 1024, ptr %format, i64 %a, i64 %b, i64 %c, i64 %d, i64 %e, i64 %f)
  %set_last_error = load ptr, ptr @__TVMAPISetLastError
  call void %set_last_error(ptr %message)
  ret void
}

; Stores the address of a tensor's elements in `found`, if there are `expected` of them. For a
; negative `expected`, it stores the address of the shape instead, if the rank is `-1 - expected`.
define linkonce_odr hidden i1 @dlr.argument(ptr %values, ptr %codes, i64 %index, i64 %type, i64 %expected, ptr %found) noinline optsize {
entry:
  %code_at = getelementptr i32, ptr %codes, i64 %index
  %code = load i32, ptr %code_at
  switch i32 %code, label %no_tensor [i32 7, label %tensor
                                      i32 13, label %tensor]
tensor:
  %value_at = getelementptr i64, ptr %values, i64 %index
  %handle = load ptr, ptr %value_at
  %type_at = getelementptr %DLTensor, ptr %handle, i32 0, i32 4
  %type32 = load i32, ptr %type_at
  %actual_type = zext i32 %type32 to i64
  %rank_at = getelementptr %DLTensor, ptr %handle, i32 0, i32 3
  %rank32 = load i32, ptr %rank_at
  %rank = sext i32 %rank32 to i64
  %shape_at = getelementptr %DLTensor, ptr %handle, i32 0, i32 5
  %shape = load ptr, ptr %shape_at
  %type_fits = icmp eq i64 %actual_type, %type
  br i1 %type_fits, label %typed, label %other_type
typed:
  %wants_shape = icmp slt i64 %expected, 0
  br i1 %wants_shape, label %by_rank, label %count
by_rank:
  %expected_rank = sub i64 -1, %expected
  %rank_fits = icmp eq i64 %rank, %expected_rank
  store ptr %shape, ptr %found
  br i1 %rank_fits, label %pass, label %other_rank
count:
  %axis = phi i64 [0, %typed], [%next_axis, %multiply]
  %elements = phi i64 [1, %typed], [%more_elements, %multiply]
  %has_more = icmp slt i64 %axis, %rank
  br i1 %has_more, label %multiply, label %counted
multiply:
  %size_at = getelementptr i64, ptr %shape, i64 %axis
  %size = load i64, ptr %size_at
  %more_elements = mul i64 %elements, %size
  %next_axis = add i64 %axis, 1
  br label %count
counted:
  %data = load ptr, ptr %handle
  %offset_at = getelementptr %DLTensor, ptr %handle, i32 0, i32 7
  %offset = load i64, ptr %offset_at
  %start = getelementptr i8, ptr %data, i64 %offset
  store ptr %start, ptr %found
  %count_fits = icmp eq i64 %elements, %expected
  br i1 %count_fits, label %pass, label %other_count
pass:
  ret i1 true
no_tensor:
  call void @dlr.fail(ptr @wrong_argument, i64 %index, i64 0, i64 0, i64 0, i64 0, i64 0)
  ret i1 false
other_type:
  call void @dlr.fail(ptr @wrong_type, i64 %index, i64 %type, i64 %actual_type, i64 0, i64 0, i64 0)
  ret i1 false
other_rank:
  call void @dlr.fail(ptr @wrong_rank, i64 %index, i64 %expected_rank, i64 %rank, i64 0, i64 0, i64 0)
  ret i1 false
other_count:
  call void @dlr.fail(ptr @wrong_count, i64 %index, i64 %expected, i64 %elements, i64 0, i64 0, i64 0)
  ret i1 false
}
