// A Paddle CustomDevice runtime over host memory. README.md lists its settings.
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <cstring>
#include <fstream>
#include <sstream>
#include <vector>

#include "paddle/phi/backends/device_ext.h"
#include "state.h"

namespace emulated {
namespace {

constexpr size_t kMostCards = 16;
constexpr size_t kCapacity = size_t{1} << 30;

std::vector<int> physical_ids;
std::atomic<size_t> used[kMostCards];
thread_local int current = 0;

void FindCards() {
  const int count = std::stoi(Setting("EMULATED_CARDS", "2"));
  const char* visible = std::getenv("ASCEND_RT_VISIBLE_DEVICES");
  std::istringstream listed(visible ? visible : "");
  for (std::string id; std::getline(listed, id, ',') && std::stoi(id) < count;) physical_ids.push_back(std::stoi(id));
  for (int id = 0; !visible && id < count; ++id) physical_ids.push_back(id);
}

std::string CardFile(int card, const std::string& state) {
  return Setting("EMULATED_STATE", "/nonexistent") + "/" + state + std::to_string(physical_ids[card]);
}

bool Is(int card, const std::string& state) { return access(CardFile(card, state).c_str(), F_OK) == 0; }

// Logs each process that takes memory on a card, and whether another one held that card at the time.
void NoteUser(int card) {
  static bool noted[kMostCards];
  if (noted[card]) return;
  noted[card] = true;
  const int lock = open(CardFile(card, "lock").c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0600);
  if (lock < 0) return;
  const bool alone = flock(lock, LOCK_EX | LOCK_NB) == 0;
  std::ofstream(CardFile(card, "users"), std::ios::app) << (alone ? "alone\n" : "shared\n");
}

C_Status Health(C_Device device) {
  if (Is(device->id, "dead")) {
    // Ascend's plugin ends the process in the same way.
    std::printf("EE9999: the device has failed, error code is 507033\n");
    std::fflush(stdout);
    _exit(255);
  }
  return poisoned ? C_FAILED : C_SUCCESS;
}

C_Status Allocate(C_Device device, void** memory, size_t size) {
  *memory = nullptr;
  NoteUser(device->id);
  if (Is(device->id, "full") || used[device->id] + size > kCapacity || posix_memalign(memory, 64, size)) return C_FAILED;
  used[device->id] += size;
  return C_SUCCESS;
}

C_Status Free(C_Device device, void* memory, size_t size) {
  std::free(memory);
  used[device->id] -= size;
  return C_SUCCESS;
}

C_Status Copy(C_Device device, void* to, const void* from, size_t size) {
  std::memmove(to, from, size);
  return Health(device);
}

C_Status CopyIn(C_Device device, void* to, const void* from, size_t size) {
  if (copies_until_crash >= 0 && copies_until_crash-- == 0) std::abort();
  return Copy(device, to, from, size);
}

template <auto kCopy>
C_Status OnStream(C_Device device, C_Stream, void* to, const void* from, size_t size) {
  return kCopy(device, to, from, size);
}

template <class... Arguments>
C_Status Succeed(Arguments...) {
  return C_SUCCESS;
}

template <class Handle>
C_Status Create(C_Device, Handle* handle) {
  *handle = reinterpret_cast<Handle>(new char);
  return C_SUCCESS;
}

template <class Handle>
C_Status Destroy(C_Device, Handle handle) {
  delete reinterpret_cast<char*>(handle);
  return C_SUCCESS;
}

}  // namespace
}  // namespace emulated

void InitPlugin(CustomRuntimeParams* parameters) {
  using namespace emulated;
  PADDLE_CUSTOM_RUNTIME_CHECK_VERSION(parameters);
  static std::string type = DeviceType(), subtype = "emulated";
  parameters->device_type = type.data();
  parameters->sub_device_type = subtype.data();
  FindCards();

  C_DeviceInterface& calls = *parameters->interface;
  calls.set_device = [](C_Device device) { return current = device->id, C_SUCCESS; };
  calls.get_device = [](C_Device device) { return device->id = current, C_SUCCESS; };
  calls.get_device_count = [](size_t* count) { return *count = physical_ids.size(), C_SUCCESS; };
  calls.get_device_list = [](size_t* list) {
    for (size_t card = 0; card < physical_ids.size(); ++card) list[card] = card;
    return C_SUCCESS;
  };
  calls.create_event = Create;
  calls.destroy_event = Destroy;
  calls.create_stream = Create;
  calls.destroy_stream = Destroy;
  calls.record_event = Succeed;
  calls.query_event = Succeed;
  calls.query_stream = Succeed;
  calls.stream_wait_event = Succeed;
  calls.synchronize_event = Succeed;
  calls.synchronize_stream = Succeed;
  calls.synchronize_device = Health;
  calls.device_memory_allocate = Allocate;
  calls.device_memory_deallocate = Free;
  calls.memory_copy_h2d = CopyIn;
  calls.memory_copy_d2h = Copy;
  calls.memory_copy_d2d = Copy;
  calls.async_memory_copy_h2d = OnStream<CopyIn>;
  calls.async_memory_copy_d2h = OnStream<Copy>;
  calls.async_memory_copy_d2d = OnStream<Copy>;
  calls.memory_copy_p2p = [](C_Device device, C_Device, void* to, const void* from, size_t size) {
    return Copy(device, to, from, size);
  };
  calls.device_min_chunk_size = [](C_Device, size_t* size) { return *size = 512, C_SUCCESS; };
  calls.device_memory_stats = [](C_Device device, size_t* total, size_t* free) {
    *total = kCapacity;
    *free = kCapacity - used[device->id];
    return C_SUCCESS;
  };
}
