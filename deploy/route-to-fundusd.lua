-- Makes Orthanc pass every ophthalmic photograph that it stores on to fundusd.
-- Add the classes that your cameras use: fundusd skips whatever shows no fundus.
local photographs = {
  ['1.2.840.10008.5.1.4.1.1.77.1.5.1'] = true, -- Ophthalmic Photography 8 Bit
  ['1.2.840.10008.5.1.4.1.1.77.1.5.2'] = true, -- Ophthalmic Photography 16 Bit
  ['1.2.840.10008.5.1.4.1.1.77.1.5.5'] = true, -- Wide Field, Stereographic Projection
  ['1.2.840.10008.5.1.4.1.1.77.1.5.6'] = true, -- Wide Field, 3D Coordinates
}

function OnStoredInstance(instance, tags, metadata, origin)
  if photographs[tags['SOPClassUID']] and origin['RemoteAet'] ~= 'FUNDUSD' then
    SendToModality(instance, 'fundusd')
  end
end
