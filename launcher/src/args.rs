//! What a kernel is called with.

use cudarc::driver::{CudaSlice, CudaStream, CudaView, CudaViewMut, DevicePtr, DevicePtrMut, SyncOnDrop};

use crate::{Error, Result, Value};

/// A type that Rust and the kernel lay out alike.
///
/// ```
/// #[derive(Clone, Copy)]
/// #[repr(C)]
/// struct Weights { alpha: f32, beta: f32 }
///
/// // SAFETY: the kernel declares `struct Weights { float alpha, beta; }`, which has no padding.
/// unsafe impl tunefleet_launcher::DeviceType for Weights {
///     const NAME: &str = "Weights";
/// }
/// ```
///
/// # Safety
/// It must have the layout of the C++ type, with any padding spelled out as fields.
pub unsafe trait DeviceType: Copy {
    /// Its name in C++.
    const NAME: &'static str;

    /// What expressions see of it.
    fn value(self) -> Option<Value> {
        None
    }
}

macro_rules! device_types {
    ($($own:ty: $name:literal),*) => {$(
        // SAFETY: these are the layouts of 64-bit Linux.
        unsafe impl DeviceType for $own {
            const NAME: &'static str = $name;

            fn value(self) -> Option<Value> {
                Some(self.into())
            }
        }
    )*};
}

device_types!(bool: "bool", i8: "signed char", u8: "unsigned char", i16: "short", u16: "unsigned short", i32: "int",
    u32: "unsigned int", i64: "long", u64: "unsigned long", isize: "long", usize: "unsigned long", f32: "float", f64: "double");

// SAFETY: both are IEEE 754's binary16.
unsafe impl DeviceType for half::f16 {
    const NAME: &'static str = "__half";
}

// SAFETY: both are the upper half of a float.
unsafe impl DeviceType for half::bf16 {
    const NAME: &'static str = "__nv_bfloat16";
}

// SAFETY: both have a sign, four bits of exponent and three of fraction.
unsafe impl DeviceType for float8::F8E4M3 {
    const NAME: &'static str = "__nv_fp8_e4m3";
}

// SAFETY: both are the upper half of a binary16.
unsafe impl DeviceType for float8::F8E5M2 {
    const NAME: &'static str = "__nv_fp8_e5m2";
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Passing {
    Value,
    ConstPointer,
    Pointer,
}

/// The type of an argument.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Kind {
    pub name: &'static str,
    pub passing: Passing,
    /// Of the value, or of one element.
    pub bytes: usize,
    /// Whether the kernel gets a tensor map of this array, and not its address.
    pub is_mapped: bool,
}

/// One argument. Argument processors see these, and can put others in their place.
#[derive(Debug, Clone)]
pub struct Arg {
    pub(crate) kind: Kind,
    value: Option<Value>,
    /// What the kernel gets, where that is no longer than this.
    short: [u8; 8],
    long: Vec<u8>,
    /// Set for an array.
    elements: Option<usize>,
}

impl Arg {
    /// A number or a struct.
    pub fn scalar<T: DeviceType>(value: T) -> Self {
        // SAFETY: the type has no padding, so all its bytes are initialized.
        let bytes = unsafe { std::slice::from_raw_parts((&raw const value).cast::<u8>(), size_of::<T>()) };
        let (mut short, mut long) = ([0; 8], Vec::new());
        match short.get_mut(..bytes.len()) {
            Some(start) => start.copy_from_slice(bytes),
            None => long = bytes.into(),
        }
        let kind = Kind { name: T::NAME, passing: Passing::Value, bytes: bytes.len(), is_mapped: false };
        Self { kind, value: value.value(), short, long, elements: None }
    }

    /// A `const T*` to device memory that cudarc does not own. The address 0 is a null pointer.
    pub fn array<T: DeviceType>(address: u64, elements: usize) -> Self {
        let kind =
            Kind { name: T::NAME, passing: Passing::ConstPointer, bytes: size_of::<T>(), is_mapped: false };
        Self { kind, value: None, short: address.to_ne_bytes(), long: Vec::new(), elements: Some(elements) }
    }

    /// Like [`Arg::array`], for a `T*`.
    pub fn array_mut<T: DeviceType>(address: u64, elements: usize) -> Self {
        let array = Self::array::<T>(address, elements);
        Self { kind: Kind { passing: Passing::Pointer, ..array.kind }, ..array }
    }

    /// Its value, if it is a number.
    pub fn value(&self) -> Option<Value> {
        self.value.clone()
    }

    /// Its length, if it is an array.
    pub fn elements(&self) -> Option<usize> {
        self.elements
    }

    pub(crate) fn shorten(&mut self, needed: usize) -> Result<()> {
        let is_null = self.memory().is_none();
        match &mut self.elements {
            Some(_) if is_null => {}
            Some(elements) if needed <= *elements => *elements = needed,
            Some(elements) => {
                return Err(Error::Arguments(format!("it needs {needed} elements, and has {elements}")));
            }
            None => return Err(Error::Arguments("it has a buffer size, but is no array".into())),
        }
        Ok(())
    }

    /// The address and the bytes of an array that is not null.
    pub(crate) fn memory(&self) -> Option<(u64, usize)> {
        Some((u64::from_ne_bytes(self.short), self.elements?.saturating_mul(self.kind.bytes)))
            .filter(|(address, _)| *address != 0)
    }

    pub(crate) fn moved_to(&self, address: u64) -> Self {
        Self { short: address.to_ne_bytes(), ..self.clone() }
    }

    /// What the kernel gets.
    pub(crate) fn bytes(&self) -> &[u8] {
        match self.kind.passing {
            Passing::Value => self.short.get(..self.kind.bytes).unwrap_or(&self.long),
            _ => &self.short,
        }
    }
}

/// Its guards tell cudarc of the launch when they are dropped, so that other streams wait for it.
pub struct Collected<'a> {
    stream: &'a CudaStream,
    pub(crate) args: Vec<Arg>,
    guards: Vec<SyncOnDrop<'a>>,
}

impl<'a> Collected<'a> {
    pub(crate) fn new(stream: &'a CudaStream, args: impl KernelArgs<'a>) -> Self {
        let mut all = Self { stream, args: Vec::with_capacity(8), guards: Vec::new() };
        args.add_to(&mut all);
        all
    }
}

/// A kernel's arguments: a tuple of these, in which tuples may nest.
///
/// | Rust | C++ |
/// |---|---|
/// | a [`DeviceType`] | that type |
/// | `&CudaSlice<T>`, `&CudaView<T>` | `const T*` |
/// | `&mut CudaSlice<T>`, `&mut CudaViewMut<T>` | `T*` |
/// | [`Arg`], `Vec<Arg>` | what they were made as |
pub trait KernelArgs<'a> {
    #[doc(hidden)]
    fn add_to(self, all: &mut Collected<'a>);
}

impl<T: DeviceType> KernelArgs<'_> for T {
    fn add_to(self, all: &mut Collected<'_>) {
        all.args.push(Arg::scalar(self));
    }
}

impl KernelArgs<'_> for Arg {
    fn add_to(self, all: &mut Collected<'_>) {
        all.args.push(self);
    }
}

impl KernelArgs<'_> for Vec<Arg> {
    fn add_to(self, all: &mut Collected<'_>) {
        all.args.extend(self);
    }
}

impl KernelArgs<'_> for () {
    fn add_to(self, _: &mut Collected<'_>) {}
}

macro_rules! arrays {
    ($($own:ty: $pointer:ident $make:ident),*) => {$(
        impl<'a, T: DeviceType> KernelArgs<'a> for $own {
            fn add_to(self, all: &mut Collected<'a>) {
                let elements = self.len();
                let (address, guard) = self.$pointer(all.stream);
                all.args.push(Arg::$make::<T>(address, elements));
                // With one stream, cudarc orders nothing.
if all.stream.context().is_managing_stream_synchronization() { all.guards.push(guard); }
            }
        }
    )*};
}

arrays!(&'a CudaSlice<T>: device_ptr array, &'a CudaView<'_, T>: device_ptr array, &'a CudaViewMut<'_, T>: device_ptr array,
    &'a mut CudaSlice<T>: device_ptr_mut array_mut, &'a mut CudaViewMut<'_, T>: device_ptr_mut array_mut);

macro_rules! tuples {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<'a, $first: KernelArgs<'a>, $($rest: KernelArgs<'a>),*> KernelArgs<'a> for ($first, $($rest),*) {
            #[allow(non_snake_case)]
            fn add_to(self, all: &mut Collected<'a>) {
                let ($first, $($rest),*) = self;
                $first.add_to(all);
                $($rest.add_to(all);)*
            }
        }
        tuples!($($rest)*);
    };
}

tuples!(A B C D E F G H I J K L M N O P);
