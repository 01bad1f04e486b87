//! Fields outside our schema that cannot change what a net computes at inference.

/// Choices of back end, and diagnostics, in whatever message a fork puts them. Where an engine brings a layer of
/// its own, as Intel's does for BatchNorm, that layer's row has it as a marker.
const ANYWHERE: &[&str] = &["engine", "debug_info"];

/// By message. Fillers matter only when weights are missing, and then only the two types that we know.
const IN_MESSAGE: &[(&str, &[&str])] = &[
    (
        "NetParameter",
        &[
            "force_backward",
            "default_forward_type",
            "default_backward_type",
            "default_forward_math",
            "default_backward_math",
            "default_conv_algos_override",
            "default_cudnn_math_override",
            "global_grad_scale",
            "global_grad_scale_adaptive",
            "reduce_buckets",
            "mem_param",
        ],
    ),
    (
        "LayerParameter",
        &[
            "propagate_down",
            "blobs_lr",
            "weight_decay",
            "loss_param",
            "accuracy_param",
            "contrastive_loss_param",
            "hinge_loss_param",
            "infogain_loss_param",
            "hdf5_data_param",
            "hdf5_output_param",
            "forward_type",
            "backward_type",
            "forward_math",
            "backward_math",
            "cudnn_math_override",
        ],
    ),
    ("ParamSpec", &["lr_mult", "decay_mult"]),
    ("BlobProto", &["diff", "double_diff"]),
    ("BatchNormParameter", &["update_global_stats"]),
    ("ConvolutionParameter", &["conv_algorithm", "conv_algos_override", "cudnn_convolution_algo_seeker"]),
    ("DropoutParameter", &["random_seed"]),
    ("DetectionOutputParameter", &["save_output_param", "visualize", "visualize_threshold", "save_file"]),
    ("YoloDetectionOutputParameter", &["label_map_file"]),
];

pub fn is_harmless(message: &str, field: &str) -> bool {
    ANYWHERE.contains(&field) || IN_MESSAGE.iter().any(|(name, fields)| *name == message && fields.contains(&field))
}
