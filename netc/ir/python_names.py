"""The names that emitted code cannot give away."""

# What every nn.Module has, so that no layer can be an attribute of that name.
MODULE_ATTRIBUTES = frozenset(
    """
    T_destination add_module apply bfloat16 buffers call_super_init children compile cpu cuda double
    dump_patches eval extra_repr float forward get_buffer get_extra_state get_parameter
    get_submodule half ipu load_state_dict modules mtia named_buffers named_children named_modules
    named_parameters parameters register_backward_hook register_buffer register_forward_hook
    register_forward_pre_hook register_full_backward_hook register_full_backward_pre_hook
    register_load_state_dict_post_hook register_load_state_dict_pre_hook register_module
    register_parameter register_state_dict_post_hook register_state_dict_pre_hook requires_grad_
    set_extra_state set_submodule share_memory state_dict to to_empty train training type xpu
    zero_grad
    """.split()  # noqa: SIM905
)

# The imports and builtins that its classes read, and the letters that linters refuse.
EMITTED_NAMES = frozenset(
    """
    F I O Tensor abs bool dict enumerate float int l len list math max min nn range round self str
    super torch tuple zip
    """.split()  # noqa: SIM905
)
