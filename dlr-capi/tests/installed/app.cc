// A C++ app written for DLR. Its argument is the folder of the fixture `c_target`.
#include <dlr.h>

#include <iostream>
#include <numeric>
#include <string>
#include <vector>

static_assert(DLR_VERSION >= DLR_MAKE_VERSION(1, 8, 0), "this app wants zero-copy inputs");

int main(int, char **argv) {
  const std::string folder = argv[1];
  const std::string paths[] = {folder + "/compiled.so", folder + "/code.ro", folder + "/compiled.meta"};
  const std::vector<DLRModelElem> parts = {{DLRModelElemType::TVM_LIB, paths[0].c_str(), nullptr, 0},
                                           {DLRModelElemType::RELAY_EXEC, paths[1].c_str(), nullptr, 0},
                                           {DLRModelElemType::NEO_METADATA, paths[2].c_str(), nullptr, 0}};
  const int64_t size = 512;
  std::vector<float> x(size), reversed(size);
  std::iota(x.begin(), x.end(), 0.0f);

  DLRModelHandle model = nullptr;
  if (CreateDLRModelFromModelElem(&model, parts.data(), parts.size(), 1, 0) ||
      SetDLRInput(&model, "x", &size, x.data(), 1) || RunDLRModel(&model) ||
      GetDLROutput(&model, 0, reversed.data()) || DeleteDLRModel(&model)) {
    std::cerr << DLRGetLastError() << "\n";
    return 1;
  }
  return reversed.front() == 2 * x.back() ? 0 : 1;
}
