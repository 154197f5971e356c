//! Reads from SPIR-V what a shader takes: its buffers, push constants, specialization constants and work group.

use std::collections::{BTreeMap, HashMap};

use rspirv::dr::{Instruction, Module, Operand};
use rspirv::spirv::{BuiltIn, Decoration, ExecutionMode, ExecutionModel, Op, StorageClass, Word};
use tunefleet_shared::problem::Element;

/// No compiler nests types or constant expressions deeper. The limit ends a cycle in a damaged file.
const MAX_DEPTH: usize = 64;
/// A `bool` has no layout in SPIR-V. Vulkan counts it, and takes its value, as 32 bits.
const BOOL_BYTES: u64 = 4;

/// The bits of specialization constants, by their numbers.
pub(super) type Specialized = BTreeMap<u32, u64>;

/// A member of a buffer's block, or of the push constants.
pub(super) struct Member {
    pub offset: usize,
    /// None if it holds arrays, matrices or structs, whose sizes depend on their padding.
    pub bytes: Option<usize>,
    /// The type of its numbers, or [`Element::Byte`] if they are of several types.
    pub element: Element,
}

/// A storage or uniform buffer that the shader declares.
pub(super) struct Binding {
    pub set: u32,
    pub number: u32,
    pub is_uniform: bool,
    pub members: Vec<Member>,
}

pub(super) struct Shader {
    module: Module,
    entry_point: Word,
    /// The position of each type, constant and variable among the module's, by its id.
    positions: HashMap<Word, usize>,
}

fn id_at(instruction: &Instruction, position: usize) -> Option<Word> {
    instruction.operands.get(position)?.id_ref_any()
}

fn literal(operand: &Operand) -> Option<u64> {
    match operand {
        Operand::LiteralBit32(number) => Some((*number).into()),
        Operand::LiteralBit64(number) => Some(*number),
        _ => None,
    }
}

impl Shader {
    pub(super) fn read(image: &[u8], entry_name: &str) -> Result<Self, String> {
        // The parser panics on some files that are cut short.
        let parse = || rspirv::dr::load_bytes(image).map_err(|error| error.to_string());
        let parsed = std::panic::catch_unwind(parse).unwrap_or_else(|_| Err("it ends too early".into()));
        let module = parsed.map_err(|error| format!("it is not valid SPIR-V: {error}"))?;
        let entry_point = module.entry_points.iter().find_map(|entry| match entry.operands.as_slice() {
            [
                Operand::ExecutionModel(ExecutionModel::GLCompute),
                Operand::IdRef(id),
                Operand::LiteralString(name),
                ..,
            ] => (name == entry_name).then_some(*id),
            _ => None,
        });
        let entry_point = entry_point.ok_or_else(|| format!("there is no compute shader `{entry_name}`"))?;
        let globals = module.types_global_values.iter().enumerate();
        let positions =
            globals.filter_map(|(position, global)| Some((global.result_id?, position))).collect();
        Ok(Self { module, entry_point, positions })
    }

    /// Its major and minor version of SPIR-V.
    pub(super) fn version(&self) -> (u8, u8) {
        self.module.header.as_ref().map_or((1, 0), |header| header.version())
    }

    /// In the order of their sets and numbers. It fails for a resource that is no plain buffer.
    pub(super) fn bindings(&self) -> Result<Vec<Binding>, String> {
        let mut bindings = Vec::new();
        for (variable, storage, held) in self.variables() {
            let Some(number) = self.decoration(variable, Decoration::Binding) else { continue };
            if self.global(held).is_none_or(|kind| kind.class.opcode != Op::TypeStruct) {
                return Err(format!(
                    "binding {number} is an image, a sampler or an array of buffers; only buffers can be passed"
                ));
            }
            // Before SPIR-V 1.3, a storage buffer is a uniform one whose type is marked.
            let is_uniform =
                storage == StorageClass::Uniform && !self.is_decorated(held, Decoration::BufferBlock);
            let set = self.decoration(variable, Decoration::DescriptorSet).unwrap_or(0);
            bindings.push(Binding { set, number, is_uniform, members: self.members(held) });
        }
        bindings.sort_by_key(|binding| (binding.set, binding.number));
        // A shader may declare one buffer several times, to read it as several types.
        bindings.dedup_by(|alias, first| {
            let is_same = (alias.set, alias.number) == (first.set, first.number);
            first.members.retain(|_| !is_same);
            is_same
        });
        Ok(bindings)
    }

    pub(super) fn push_constants(&self) -> Vec<Member> {
        let block = self.variables().find(|(_, storage, _)| *storage == StorageClass::PushConstant);
        block.map_or(Vec::new(), |(.., held)| self.members(held))
    }

    /// The name of each specialization constant, by its number. One that has no name is called by its number.
    pub(super) fn constant_names(&self) -> BTreeMap<u32, String> {
        let mut names = BTreeMap::new();
        for (number, id) in self.constants() {
            let known = names.entry(number).or_insert_with(|| number.to_string());
            self.name(id).inspect(|name| *known = (*name).into());
        }
        names
    }

    /// The type of a specialization constant. A `bool` is given as a 32-bit integer.
    pub(super) fn constant_type(&self, wanted: u32) -> Option<Element> {
        let (_, id) = self.constants().find(|(number, _)| *number == wanted)?;
        self.element(self.global(id)?.result_type?, 0)
    }

    /// For each axis of the work group, the number of the specialization constant that sets it, if one does.
    pub(super) fn work_group_constants(&self) -> [Option<u32>; 3] {
        let ids = self.work_group_ids().unwrap_or_default();
        std::array::from_fn(|axis| self.decoration(*ids.get(axis)?, Decoration::SpecId))
    }

    /// None if it cannot be worked out.
    pub(super) fn work_group(&self, specialized: &Specialized) -> Option<Vec<u64>> {
        match self.work_group_ids() {
            Some(ids) => ids.iter().map(|&id| self.value(id, specialized, 0)).collect(),
            None => self.execution_mode(ExecutionMode::LocalSize)?.iter().map(literal).collect(),
        }
    }

    /// The least shared memory that its variables take. One whose size cannot be worked out counts as nothing.
    pub(super) fn shared_bytes(&self, specialized: &Specialized) -> u64 {
        // Blocks in shared memory overlap each other, so they do not add up.
        let shared = self.variables().filter(|(_, storage, held)| {
            *storage == StorageClass::Workgroup && !self.is_decorated(*held, Decoration::Block)
        });
        shared.filter_map(|(.., held)| self.packed_bytes(held, specialized, 0)).fold(0, u64::saturating_add)
    }

    fn global(&self, id: Word) -> Option<&Instruction> {
        self.module.types_global_values.get(*self.positions.get(&id)?)
    }

    fn name(&self, id: Word) -> Option<&str> {
        self.module.debug_names.iter().find_map(|naming| match naming.operands.as_slice() {
            [Operand::IdRef(named), Operand::LiteralString(name)] if *named == id && !name.is_empty() => {
                Some(name.as_str())
            }
            _ => None,
        })
    }

    /// The operands that follow these at the start of an annotation.
    fn annotation(&self, start: &[Operand]) -> Option<&[Operand]> {
        self.module.annotations.iter().find_map(|annotation| annotation.operands.strip_prefix(start))
    }

    fn is_decorated(&self, id: Word, decoration: Decoration) -> bool {
        self.annotation(&[Operand::IdRef(id), decoration.into()]).is_some()
    }

    fn decoration(&self, id: Word, decoration: Decoration) -> Option<u32> {
        literal(self.annotation(&[Operand::IdRef(id), decoration.into()])?.first()?)?.try_into().ok()
    }

    fn execution_mode(&self, mode: ExecutionMode) -> Option<&[Operand]> {
        let start = [Operand::IdRef(self.entry_point), mode.into()];
        self.module.execution_modes.iter().find_map(|setting| setting.operands.strip_prefix(&start))
    }

    /// The number and the id of each specialization constant.
    fn constants(&self) -> impl Iterator<Item = (u32, Word)> {
        self.module.annotations.iter().filter_map(|annotation| match annotation.operands.as_slice() {
            [Operand::IdRef(id), Operand::Decoration(Decoration::SpecId), Operand::LiteralBit32(number)] => {
                Some((*number, *id))
            }
            _ => None,
        })
    }

    /// The id, the storage class and the type of each global variable.
    fn variables(&self) -> impl Iterator<Item = (Word, StorageClass, Word)> {
        self.module.types_global_values.iter().filter_map(|global| {
            match (global.class.opcode, global.operands.first()?) {
                (Op::Variable, Operand::StorageClass(storage)) => {
                    Some((global.result_id?, *storage, id_at(self.global(global.result_type?)?, 1)?))
                }
                _ => None,
            }
        })
    }

    /// The constants that are the work group's sides. The built-in value, if there is one, overrides the execution mode.
    fn work_group_ids(&self) -> Option<Vec<Word>> {
        let built_in =
            self.module.annotations.iter().find(|annotation| {
                annotation.operands.last() == Some(&Operand::BuiltIn(BuiltIn::WorkgroupSize))
            });
        let sides = match built_in {
            Some(annotation) => &self.global(id_at(annotation, 0)?)?.operands,
            None => self.execution_mode(ExecutionMode::LocalSizeId)?,
        };
        sides.iter().map(Operand::id_ref_any).collect()
    }

    fn members(&self, block: Word) -> Vec<Member> {
        let types =
            self.global(block).into_iter().flat_map(|kind| &kind.operands).filter_map(Operand::id_ref_any);
        let member = |(position, kind): (u32, Word)| {
            let start = [Operand::IdRef(block), Operand::LiteralBit32(position), Decoration::Offset.into()];
            let offset = self.annotation(&start).and_then(|rest| literal(rest.first()?)).unwrap_or(0);
            let is_number = self
                .global(kind)
                .is_some_and(|own| matches!(own.class.opcode, Op::TypeInt | Op::TypeFloat | Op::TypeVector));
            let bytes = self.packed_bytes(kind, &Specialized::new(), 0).filter(|_| is_number);
            Member {
                offset: offset as usize,
                bytes: bytes.map(|bytes| bytes as usize),
                element: self.element(kind, 0).unwrap_or_default(),
            }
        };
        (0..).zip(types).map(member).collect()
    }

    /// The type of all numbers in a type. None for a struct.
    fn element(&self, kind: Word, depth: usize) -> Option<Element> {
        let kind = self.global(kind).filter(|_| depth < MAX_DEPTH)?;
        let number = |position: usize| kind.operands.get(position).and_then(literal);
        let name = match kind.class.opcode {
            Op::TypeBool => "u32".into(),
            Op::TypeFloat => format!("f{}", number(0)?),
            Op::TypeInt => format!("{}{}", if number(1)? == 0 { 'u' } else { 'i' }, number(0)?),
            Op::TypeVector | Op::TypeMatrix | Op::TypeArray | Op::TypeRuntimeArray => {
                return self.element(id_at(kind, 0)?, depth + 1);
            }
            _ => return None,
        };
        name.parse().ok()
    }

    /// The size of a type without any padding.
    fn packed_bytes(&self, kind: Word, specialized: &Specialized, depth: usize) -> Option<u64> {
        let kind = self.global(kind).filter(|_| depth < MAX_DEPTH)?;
        let part = |position: usize| self.packed_bytes(id_at(kind, position)?, specialized, depth + 1);
        match kind.class.opcode {
            Op::TypeBool => Some(BOOL_BYTES),
            Op::TypeInt | Op::TypeFloat => Some(literal(kind.operands.first()?)? / 8),
            Op::TypeVector | Op::TypeMatrix => part(0)?.checked_mul(literal(kind.operands.get(1)?)?),
            Op::TypeArray => part(0)?.checked_mul(self.value(id_at(kind, 1)?, specialized, 0)?),
            Op::TypeStruct => {
                (0..kind.operands.len()).try_fold(0, |sum: u64, position| sum.checked_add(part(position)?))
            }
            _ => None,
        }
    }

    /// The value of a constant that is a count. None if it takes more than the arithmetic of sizes.
    fn value(&self, id: Word, specialized: &Specialized, depth: usize) -> Option<u64> {
        let constant = self.global(id).filter(|_| depth < MAX_DEPTH)?;
        let given =
            self.decoration(id, Decoration::SpecId).and_then(|number| specialized.get(&number).copied());
        let Operand::LiteralSpecConstantOpInteger(operation) = constant.operands.first()? else {
            return given.or(literal(constant.operands.first()?));
        };
        if *operation == Op::CompositeExtract {
            let whole = self.global(id_at(constant, 1)?)?;
            let position = literal(constant.operands.get(2)?)?;
            return self.value(id_at(whole, position as usize)?, specialized, depth + 1);
        }
        let left = self.value(id_at(constant, 1)?, specialized, depth + 1)?;
        let right = self.value(id_at(constant, 2)?, specialized, depth + 1)?;
        match operation {
            Op::IAdd => left.checked_add(right),
            Op::ISub => left.checked_sub(right),
            Op::IMul => left.checked_mul(right),
            Op::UDiv | Op::SDiv => left.checked_div(right),
            Op::ShiftLeftLogical => left.checked_shl(right.try_into().ok()?),
            _ => None,
        }
    }
}
