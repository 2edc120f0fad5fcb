// Stands in for libnvidia-ml.so.1. Each call reads the file that $STAND_IN_NVML names, whose lines are:
//   gpu UUID MINOR MIB PERCENT MILLIJOULES    instance UUID PARENT_UUID MIB    process UUID PID MIB PERCENT
//   hang    crash    no-samples (as on a GPU that cannot tell processes apart)
// Signatures, layouts and codes are those of NVIDIA's API reference.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { SUCCESS = 0, NOT_SUPPORTED = 3, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, MOST = 32 };
typedef unsigned long long u64;
typedef struct { char uuid[96], parent[96]; unsigned minor, percent; u64 mib, millijoules; } Device;
typedef struct { char uuid[96]; unsigned pid, percent; u64 mib; } Process;
typedef struct { unsigned pid; u64 memory; unsigned gpu_instance, compute_instance; } ProcessInfo;
typedef struct { unsigned pid; u64 time; unsigned sm, memory, encoder, decoder; } Sample;
typedef struct { unsigned version; u64 total, reserved, free, used; } Memory;

static Device devices[MOST];
static Process processes[MOST];
static unsigned device_count, process_count, has_samples;

static int load(void) {
    char line[400];
    FILE *file = fopen(getenv("STAND_IN_NVML"), "r");
    device_count = process_count = 0, has_samples = 1;
    while (fgets(line, sizeof line, file)) {
        Device device = {0};
        Process process;
        if (sscanf(line, "gpu %s %u %llu %u %llu", device.uuid, &device.minor, &device.mib, &device.percent, &device.millijoules) == 5 ||
            sscanf(line, "instance %s %s %llu", device.uuid, device.parent, &device.mib) == 3)
            devices[device_count++] = device;
        if (sscanf(line, "process %s %u %llu %u", process.uuid, &process.pid, &process.mib, &process.percent) == 4)
            processes[process_count++] = process;
        if (!strcmp(line, "no-samples\n")) has_samples = 0;
        if (!strcmp(line, "hang\n")) pause();
        if (!strcmp(line, "crash\n")) abort();
    }
    return fclose(file);
}

static int nth(const char *parent, unsigned index, Device **found) {
    for (unsigned i = 0; i < device_count; i++)
        if (!strcmp(devices[i].parent, parent) && !index--) return *found = &devices[i], SUCCESS;
    return NOT_FOUND;
}

static int has_instances(Device *gpu) { return nth(gpu->uuid, 0, &gpu) == SUCCESS; }
static int is_on(unsigned process, Device *gpu) { return !strcmp(processes[process].uuid, gpu->uuid); }

int nvmlInit_v2(void) { return fprintf(stderr, "NVML can be chatty\n"), load(); }
int nvmlShutdown(void) { return SUCCESS; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device **gpu) { return nth("", index, gpu); }
int nvmlDeviceGetMigDeviceHandleByIndex(Device *gpu, unsigned index, Device **part) { return nth(gpu->uuid, index, part); }
int nvmlDeviceGetMaxMigDeviceCount(Device *gpu, unsigned *count) { return *count = 7 * has_instances(gpu), SUCCESS; }
int nvmlDeviceGetMigMode(Device *gpu, unsigned *now, unsigned *next) { return *now = *next = has_instances(gpu), SUCCESS; }
int nvmlDeviceGetMinorNumber(Device *gpu, unsigned *minor) { return *minor = gpu->minor, SUCCESS; }
int nvmlDeviceGetUUID(Device *gpu, char *out, unsigned size) { return snprintf(out, size, "%s", gpu->uuid), SUCCESS; }
int nvmlDeviceGetTotalEnergyConsumption(Device *gpu, u64 *energy) { return *energy = gpu->millijoules, SUCCESS; }

int nvmlDeviceGetCount_v2(unsigned *count) {
    Device *gpu;
    for (load(), *count = 0; nth("", *count, &gpu) == SUCCESS;) ++*count;
    return SUCCESS;
}

int nvmlDeviceGetName(Device *gpu, char *out, unsigned size) {
    return snprintf(out, size, "NVIDIA A100%s", *gpu->parent ? " MIG 1g.10gb" : ""), SUCCESS;
}

int nvmlDeviceGetUtilizationRates(Device *gpu, unsigned rates[2]) {
    rates[0] = rates[1] = gpu->percent;
    return *gpu->parent || has_instances(gpu) ? NOT_SUPPORTED : SUCCESS;
}

int nvmlDeviceGetMemoryInfo_v2(Device *gpu, Memory *memory) {
    u64 used = 0;
    for (unsigned i = 0; i < process_count; i++) used += is_on(i, gpu) * processes[i].mib;
    *memory = (Memory){memory->version, gpu->mib << 20, 0, (gpu->mib - used) << 20, used << 20};
    return SUCCESS;
}

int nvmlDeviceGetComputeRunningProcesses_v3(Device *gpu, unsigned *count, ProcessInfo *out) {
    unsigned room = *count;
    *count = 0;
    for (unsigned i = 0; i < process_count; i++)
        if (is_on(i, gpu) && ++*count <= room) out[*count - 1] = (ProcessInfo){processes[i].pid, processes[i].mib << 20, -1, -1};
    return *count > room ? INSUFFICIENT_SIZE : SUCCESS;
}

int nvmlDeviceGetProcessUtilization(Device *gpu, Sample *out, unsigned *count, u64 since) {
    unsigned room = out ? *count : 0;
    if (!has_samples || *gpu->parent) return NOT_SUPPORTED;
    *count = 0;
    for (unsigned i = 0; i < process_count; i++)
        if (is_on(i, gpu) && processes[i].percent && ++*count <= room)
            out[*count - 1] = (Sample){processes[i].pid, since + 1, processes[i].percent, 0, 0, 0};
    return !*count ? NOT_FOUND : *count > room ? INSUFFICIENT_SIZE : SUCCESS;
}
