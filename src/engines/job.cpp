#include "engines/job.h"

#include <strings.h>

#include "base/error.h"
#include "base/text.h"

namespace opdiff {

const Device& Devices::named(const std::string& name) const {
  std::vector<std::string> names;
  for (const Device& device : list) {
    if (strcasecmp(device.name.c_str(), name.c_str()) == 0) return device;
    names.push_back(device.name);
  }
  throw Error("no device is named \"" + name + "\"; the devices here are " + joined(names, ", "));
}

}  // namespace opdiff
