// What the runtime and the kernels share.
#pragma once

#include <cstdlib>
#include <string>

namespace emulated {

inline std::string Setting(const char* name, const std::string& otherwise = "") {
  const char* value = std::getenv(name);
  return value ? value : otherwise;
}

inline std::string DeviceType() { return Setting("EMULATED_TYPE", "npu"); }

// As after a device-side assert: every later call of this process fails.
inline bool poisoned = false;
// The process aborts at this many further copies to the device. Negative: never.
inline int copies_until_crash = -1;

}  // namespace emulated
