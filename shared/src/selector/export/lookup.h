/* Gives NULL for a key that has no wisdom. */
static inline const tunefleet_kernel *tunefleet_find(const char *key) {
    for (size_t at = 0; at < sizeof tunefleet_kernels / sizeof *tunefleet_kernels; at++) {
        if (strcmp(tunefleet_kernels[at].key, key) == 0) return &tunefleet_kernels[at];
    }
    return NULL;
}

static inline const tunefleet_device *tunefleet_device_of(const tunefleet_kernel *kernel, const char *name) {
    for (size_t at = 0; at < kernel->device_count; at++) {
        if (strcmp(kernel->devices[at].name, name) == 0) return &kernel->devices[at];
    }
    return NULL;
}

static inline const tunefleet_value *tunefleet_exact(const tunefleet_device *device, const long long size[3]) {
    size_t low = 0, high = device->record_count;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        const long long *own = device->records[middle].size;
        const int axis = own[0] != size[0] ? 0 : own[1] != size[1] ? 1 : 2;
        if (own[axis] == size[axis]) return device->records[middle].config;
        if (own[axis] < size[axis]) low = middle + 1;
        else high = middle;
    }
    return NULL;
}

/* Kernel Launcher's rule: the record whose size has the nearest product, and of those the fastest. */
static inline const tunefleet_value *tunefleet_nearest(const tunefleet_device *devices, size_t count, const long long size[3]) {
    const tunefleet_record *best = NULL;
    double best_distance = 0;
    for (const tunefleet_device *device = devices; device < devices + count; device++) {
        for (const tunefleet_record *record = device->records; record < device->records + device->record_count; record++) {
            const double own = (double)record->size[0] * (double)record->size[1] * (double)record->size[2];
            const double wanted = (double)size[0] * (double)size[1] * (double)size[2];
            const double distance = own > wanted ? own - wanted : wanted - own;
            if (!best || distance < best_distance || (distance == best_distance && record->time < best->time)) {
                best = record;
                best_distance = distance;
            }
        }
    }
    return best ? best->config : NULL;
}

/* The exact record, else what the selector picks, else the nearest record if there is no selector. */
static inline const tunefleet_value *tunefleet_choose(const tunefleet_kernel *kernel, const char *device_name,
                                                      long long x, long long y, long long z) {
    const long long size[3] = {x, y, z};
    if (!kernel) return NULL;
    const tunefleet_device *device = tunefleet_device_of(kernel, device_name);
    const tunefleet_value *exact = device ? tunefleet_exact(device, size) : NULL;
    if (exact) return exact;
    const tunefleet_rule rule = device ? device->rule : kernel->rule_for_other_devices;
    if (rule) return rule(size);
    return device ? tunefleet_nearest(device, 1, size) : tunefleet_nearest(kernel->devices, kernel->device_count, size);
}

#if defined(__cplusplus) && defined(KERNEL_LAUNCHER_WISDOM_H)
namespace tunefleet {

/* Kernel Launcher's settings, with this file's configurations before those of its folders:
 *
 *     kernel_launcher::WisdomKernel kernel(builder, kernel_launcher::default_compiler(), tunefleet::settings());
 */
struct WisdomSettings : kernel_launcher::DefaultWisdomSettings {
    WisdomSettings() : DefaultWisdomSettings(from_env()) {}

    kernel_launcher::Config load_config(const std::string &key, const kernel_launcher::ConfigSpace &space,
                                        kernel_launcher::ProblemSize size, kernel_launcher::CudaDevice device,
                                        int *capture_skip) const override {
        const tunefleet_kernel *kernel = tunefleet_find(key.c_str());
        const std::string name = device.name();
        const tunefleet_value *values = tunefleet_choose(kernel, name.c_str(), size.x, size.y, size.z);
        kernel_launcher::Config config = space.default_config();
        if (!values || !assign(*kernel, values, space, config) || !space.is_valid(config)) {
            return DefaultWisdomSettings::load_config(key, space, size, device, capture_skip);
        }
        if (capture_skip && !should_capture_kernel(key, size, match(*kernel, name, size), *capture_skip)) {
            *capture_skip = -1;
        }
        return config;
    }

  private:
    static kernel_launcher::WisdomResult match(const tunefleet_kernel &kernel, const std::string &name,
                                               kernel_launcher::ProblemSize size) {
        const long long axes[3] = {size.x, size.y, size.z};
        const tunefleet_device *device = tunefleet_device_of(&kernel, name.c_str());
        if (!device) return kernel_launcher::WisdomResult::DeviceMismatch;
        return tunefleet_exact(device, axes) ? kernel_launcher::WisdomResult::Ok : kernel_launcher::WisdomResult::ProblemSizeMismatch;
    }

    static kernel_launcher::Value convert(const tunefleet_value &value) {
        switch (value.kind) {
        case TUNEFLEET_BOOL: return value.integer != 0;
        case TUNEFLEET_INTEGER: return value.integer;
        case TUNEFLEET_REAL: return value.real;
        default: return value.text;
        }
    }

    /* False if the application's kernel lacks one of the parameters. */
    static bool assign(const tunefleet_kernel &kernel, const tunefleet_value *values,
                       const kernel_launcher::ConfigSpace &space, kernel_launcher::Config &config) {
        size_t assigned = 0;
        for (const kernel_launcher::TunableParam &parameter : space.parameters()) {
            for (size_t at = 0; at < kernel.parameter_count; at++) {
                if (parameter.name() != kernel.parameters[at]) continue;
                config.insert(parameter, convert(values[at]));
                assigned++;
            }
        }
        return assigned == kernel.parameter_count;
    }
};

inline kernel_launcher::WisdomSettings settings() {
    return std::make_shared<WisdomSettings>();
}

}  // namespace tunefleet
#endif
#endif
