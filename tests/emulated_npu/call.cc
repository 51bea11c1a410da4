#include "call.h"

#include <cmath>

#include "paddle/phi/common/float16.h"

namespace emulated {
namespace {

template <class Action>
void WithElementType(phi::DataType dtype, Action action) {
  switch (dtype) {
    case phi::DataType::FLOAT16: return action(phi::dtype::float16());
    case phi::DataType::FLOAT32: return action(float());
    case phi::DataType::FLOAT64: return action(double());
    case phi::DataType::INT32: return action(int32_t());
    case phi::DataType::INT64: return action(int64_t());
    case phi::DataType::INT16: return action(int16_t());
    case phi::DataType::INT8: return action(int8_t());
    case phi::DataType::UINT8: return action(uint8_t());
    default: PADDLE_THROW(phi::errors::Unimplemented("the emulated device does not support this dtype"));
  }
}

}  // namespace

Numbers Read(const phi::DenseTensor& tensor) {
  Numbers values(tensor.numel());
  if (values.empty()) return values;
  WithElementType(tensor.dtype(), [&](auto zero) {
    const auto* elements = static_cast<const decltype(zero)*>(tensor.data());
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(elements[i]);
  });
  return values;
}

void Write(phi::DenseTensor& tensor, const Numbers& values) {
  if (values.empty()) return;
  WithElementType(tensor.dtype(), [&](auto zero) {
    using Element = decltype(zero);
    auto* elements = static_cast<Element*>(tensor.data());
    // Paddle's conversion to float16 turns some numbers near 1e-23 into 1e-4.
    const double smallest = tensor.dtype() == phi::DataType::FLOAT16 ? 1e-8 : 0;
    for (size_t i = 0; i < values.size(); ++i) {
      elements[i] = static_cast<Element>(std::abs(values[i]) < smallest ? 0 : values[i]);
    }
  });
}

void Replace(const Call& call, phi::DenseTensor& tensor, const Numbers& values, phi::DataType dtype) {
  const phi::DenseTensorMeta meta(dtype, tensor.dims(), tensor.layout());
  phi::DenseTensor fresh(std::shared_ptr<phi::Allocation>(), meta);
  call.context.Alloc(&fresh, dtype);
  Write(fresh, values);
  tensor = fresh;
}

}  // namespace emulated
