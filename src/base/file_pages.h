#pragma once

namespace opdiff {

// Gives back the memory of all that has been read through Mapping::of_file. What is needed again is read again.
void release_file_pages();

}  // namespace opdiff
