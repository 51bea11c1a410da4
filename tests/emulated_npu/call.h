// One call of a kernel, with its arguments by name, so that a fault can read and change them.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "paddle/phi/core/dense_tensor.h"
#include "paddle/phi/core/device_context.h"

namespace emulated {

using Numbers = std::vector<double>;

struct Attribute {
  std::function<Numbers()> get;
  std::function<void(const Numbers&)> set;
};

struct Call {
  const phi::DeviceContext& context;
  std::string kernel;
  std::map<std::string, phi::DenseTensor*> inputs;
  std::map<std::string, Attribute> attributes;
  std::map<std::string, std::string*> words;
  std::vector<phi::DenseTensor*> outputs;
  bool skipped = false;

  // The input that decides the kernel's dtype.
  phi::DenseTensor& x() const { return *inputs.at("x"); }
};

Numbers Read(const phi::DenseTensor& tensor);
void Write(phi::DenseTensor& tensor, const Numbers& values);
// Gives the tensor memory of its own, so that the caller's copy of it does not change.
void Replace(const Call& call, phi::DenseTensor& tensor, const Numbers& values, phi::DataType dtype);

// Runs `kernel` with the planted faults that apply to this call.
void RunWithFaults(Call& call, const std::function<void()>& kernel);
bool IsPlantedAsMissing(const std::string& kernel, phi::DataType dtype);

}  // namespace emulated
