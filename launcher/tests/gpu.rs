//! The launcher on a real device.
#![allow(clippy::unwrap_used, unsafe_code, clippy::undocumented_unsafe_blocks)]

mod gpu {
    use std::path::Path;
    use std::sync::Arc;
    use std::time::Duration;

    use half::f16;
    use serde_json::{Value as Json, json};
    use tunefleet_launcher::cudarc::driver::{CudaContext, CudaStream, sys};
    use tunefleet_launcher::*;

    /// Adds `n` to each element. `MODE` 1 is slow, 2 is quick and skips some, and 3 does not compile.
    const SOURCE: &str = "__global__ void k(int n, int* data) {
        static_assert(MODE != 3, \"no\");
        int i = blockIdx.x * blockDim.x + threadIdx.x;
        for (long long start = clock64(); clock64() - start < (MODE == 1 ? 90000 : MODE == 0 ? 20000 : 0);) {}
        if (i < n && (MODE != 2 || i % 7)) data[i] += n;
    }";

    fn builder() -> KernelBuilder {
        let mut builder = KernelBuilder::new("k", Source::text("k.cu", SOURCE));
        builder.tune_define("MODE", [1, 0, 2, 3]);
        builder.tune_block_size(&[128, 2048], &[1], &[1]);
        builder.problem_size(arg(0)).buffer_size(1, arg(0));
        builder
    }

    fn setup(
        change: impl FnOnce(Settings) -> Settings,
    ) -> (WisdomKernel, Arc<CudaStream>, tempfile::TempDir) {
        let folder = tempfile::tempdir().unwrap();
        let settings = change(Settings::default().wisdom_dir(folder.path()).capture_dir(folder.path()));
        (
            WisdomKernel::with_settings(builder(), settings).unwrap(),
            CudaContext::new(0).unwrap().new_stream().unwrap(),
            folder,
        )
    }

    #[track_caller]
    fn run(kernel: &WisdomKernel, stream: &Arc<CudaStream>, n: i32) -> Match {
        let mut data = stream.clone_htod(&vec![1; n as usize + 1]).unwrap();
        let quality = unsafe { kernel.launch(stream, (n, &mut data)) }.unwrap();
        assert!(stream.clone_dtoh(&data).unwrap().into_iter().eq((0..n).map(|_| n + 1).chain([1])));
        quality
    }

    fn captures(folder: &Path) -> Vec<String> {
        let names = folder.read_dir().unwrap().map(|own| own.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<_> = names.filter(|name| name.ends_with(".json")).collect();
        names.sort();
        names
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn wisdom_is_matched_and_what_cannot_run_gives_way_to_the_default() {
        let (kernel, stream, folder) = setup(|own| own);
        let name = stream.context().name().unwrap();
        let header = json!({"version": "1.0", "objective": "time", "key": "k", "tunable_parameters": ["MODE", "BLOCK_SIZE_X"]});
        assert_eq!([run(&kernel, &stream, 0), run(&kernel, &stream, 100)], [Match::Default; 2]);
        for (device, config, expected) in [
            (&*name, [0, 128], [Match::Exact, Match::OtherSize]),
            ("other", [0, 128], [Match::OtherDevice; 2]),
            (&name, [3, 128], [Match::Default; 2]),
            (&name, [0, 2048], [Match::Default; 2]),
        ] {
            let record = json!({"config": config, "problem_size": [100], "time": 1, "environment": {"device_name": device}});
            std::fs::write(folder.path().join("k.wisdom"), format!("{header}\n{record}")).unwrap();
            kernel.clear();
            assert_eq!([100, 300].map(|n| run(&kernel, &stream, n)), expected);
        }
        let mut data = stream.alloc_zeros::<i32>(10).unwrap();
        assert!(matches!(unsafe { kernel.launch(&stream, (10, &data)) }, Err(Error::Arguments(_))));
        assert!(matches!(unsafe { kernel.launch(&stream, (11, &mut data)) }, Err(Error::Arguments(_))));
        let explicit =
            |mode: i32, data| builder().compile(&Config::default().with("MODE", mode), &stream, (10, data));
        assert_eq!(run(&explicit(0, Arg::array_mut::<i32>(0, 0)).unwrap(), &stream, 50), Match::Chosen);
        assert!(matches!(explicit(3, Arg::array_mut::<i32>(0, 0)), Err(Error::Compile(_))));
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn captures_follow_patterns_skips_and_requests_and_stay_out_of_graphs() {
        let (kernel, stream, folder) = setup(|own| own.capture("*").capture_skip(2));
        (1..=4).for_each(|n| _ = run(&kernel, &stream, n));
        assert_eq!(captures(folder.path()), ["k_3.json", "k_4.json"]);
        (5..40).for_each(|n| _ = run(&kernel, &stream, n));
        assert_eq!(captures(folder.path()).len(), 16);

        let (kernel, stream, folder) = setup(|own| own);
        let mut data = stream.alloc_zeros::<i32>(8).unwrap();
        kernel.compile(&stream, (8, &mut data)).unwrap();
        let address = cudarc::driver::DevicePtr::device_ptr(&data, &stream).0;
        kernel.capture_next_launch(1);
        stream.begin_capture(sys::CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_THREAD_LOCAL).unwrap();
        (0..2).for_each(|_| {
            _ = unsafe { kernel.launch(&stream, (8, Arg::array_mut::<i32>(address, 8))) }.unwrap()
        });
        let flags = sys::CUgraphInstantiate_flags::CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH;
        stream.end_capture(flags).unwrap().unwrap().launch().unwrap();
        assert_eq!(stream.clone_dtoh(&data).unwrap(), [16; 8]);
        (1..=3).for_each(|n| _ = run(&kernel, &stream, n));
        assert_eq!(captures(folder.path()), ["k_2.json"]);
        let input =
            tunefleet_shared::capture::read(&folder.path().join("k_2.json"), &Default::default()).unwrap();
        assert!(input.problem.has_reference() && input.problem.buffers[0].elements() == 2);
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn threads_on_several_contexts_share_a_kernel_that_is_cleared_meanwhile() {
        let (kernel, stream, _folder) = setup(|own| own);
        let contexts = [
            stream.context().clone(),
            CudaContext::new_non_primary(CudaContext::device_count().unwrap() as usize - 1, 0).unwrap(),
        ];
        std::thread::scope(|scope| {
            for number in 0..6 {
                let (kernel, stream) = (&kernel, contexts[number % 2].new_stream().unwrap());
                scope.spawn(move || {
                    for turn in 0..100 {
                        run(kernel, &stream, 1 + turn % 9);
                        if turn == 10 * number as i32 {
                            kernel.clear();
                        }
                    }
                });
            }
        });
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn online_tuning_passes_over_a_quicker_wrong_configuration_and_never_shows_it_to_the_application() {
        let (kernel, stream, folder) = setup(|own| own.tune_online(Budget::Time(Duration::from_secs(60))));
        let launches = (0..100).position(|_| run(&kernel, &stream, 1000) == Match::Exact);
        assert!(launches.is_some() && !kernel.is_tuning());
        let text = std::fs::read_to_string(folder.path().join("k.wisdom")).unwrap();
        assert_eq!(text.lines().nth(1).unwrap().parse::<Json>().unwrap()["config"], json!([0, 128, 1, 1]));
        kernel.clear();
        assert!(run(&kernel, &stream, 1000) == Match::Exact && !kernel.is_tuning());
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn launches_go_on_while_the_coordinator_says_nothing() {
        let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let coordinator =
            Coordinator::new(&format!("http://{}", silent.local_addr().unwrap()), "token", None).unwrap();
        let (kernel, stream, _folder) =
            setup(|own| own.follow(&coordinator).submit_captures(Budget::Configurations(5)));
        assert!(
            (1..50).all(|n| run(&kernel, &stream, n) == Match::Default)
                && !coordinator.synchronize(Duration::ZERO)
        );
    }

    #[test]
    #[ignore = "needs an H100"]
    fn a_kernel_whose_limits_are_lifted_gets_clusters_and_shared_memory_and_its_capture_says_so() {
        let (_, stream, folder) = setup(|own| own);
        let source = "#include <cooperative_groups.h>
    #pragma kernel tune(t = 32) problem_size(n) block_size(t) grid_size(8) buffers(data[n])
    __global__ void k(int n, int* data) {
        extern __shared__ volatile int staged[];
        staged[30000] = cooperative_groups::this_cluster().num_blocks();
        if (blockIdx.x == 0 && threadIdx.x < n) data[threadIdx.x] += staged[30000];
    }";
        let mut builder = KernelBuilder::from_pragmas("k", Source::text("k.cu", source), &[]).unwrap();
        builder.compiler_flag("-std=c++17").shared_memory(128 << 10);
        let mut data = stream.alloc_zeros::<i32>(4).unwrap();
        assert!(matches!(
            builder.compile(&Config::default(), &stream, (4, &mut data)),
            Err(Error::Invalid(_))
        ));
        builder.cluster_size(4).shared_memory_carveout(100);
        let kernel =
            WisdomKernel::with_settings(builder, Settings::default().capture_dir(folder.path()).capture("*"))
                .unwrap();
        run(&kernel, &stream, 4);
        let input =
            tunefleet_shared::capture::read(&folder.path().join("k_4.json"), &Default::default()).unwrap();
        assert!(input.problem.launches[0].extensions.cluster.is_some());
    }

    #[test]
    #[ignore = "needs an H100"]
    fn the_tensor_maps_of_a_problem_file_are_made_for_the_configuration_and_the_size() {
        let (_, stream, _folder) = setup(|own| own);
        let kernels = std::env::var("TUNEFLEET_TEST_KERNELS").unwrap_or("../kernels".into());
        let builder =
            KernelBuilder::from_file(format!("{kernels}/hopper_matmul/hopper_matmul_cuda.toml")).unwrap();
        let ones = stream.clone_htod(&vec![f16::ONE.to_bits(); 512 * 128]).unwrap();
        let product = stream.alloc_zeros::<u16>(512 * 512).unwrap();
        let address = |array| cudarc::driver::DevicePtr::device_ptr(array, &stream).0;
        let factor = Arg::array::<f16>(address(&ones), ones.len());
        let args = |k: i32| {
            (
                Arg::array_mut::<f16>(address(&product), product.len()),
                factor.clone(),
                factor.clone(),
                512,
                512,
                k,
            )
        };
        let config = Config::default().with("tile_n", 256).with("cluster_blocks", 2);
        let kernel = builder.compile(&config, &stream, args(128)).unwrap();
        unsafe { kernel.launch(&stream, args(128)) }.unwrap();
        assert!(
            stream.clone_dtoh(&product).unwrap().iter().all(|&sum| f16::from_bits(sum).to_f32() == 128.0)
        );
        assert!(matches!(unsafe { kernel.launch(&stream, args(256)) }, Err(Error::Arguments(_))));
    }

    #[test]
    #[ignore = "needs a GPU"]
    fn a_problem_files_kernel_runs_at_any_size() {
        let (_, stream, folder) = setup(|own| own);
        std::fs::write(folder.path().join("k.cu"), SOURCE).unwrap();
        let text = "size = { n = 10 }\n[parameters]\nblock_size_x = [64, 128]\nMODE = [0]\n[arguments]\nn = { type = 'int', value = 'n' }
            data = { type = 'int', length = 'n' }\n[kernel]\nname = 'k'\nsource = 'k.cu'";
        std::fs::write(folder.path().join("p.toml"), text).unwrap();
        let kernel =
            WisdomKernel::new(KernelBuilder::from_file(folder.path().join("p.toml")).unwrap()).unwrap();
        assert_eq!(run(&kernel, &stream, 5000), Match::Default);
    }
}
